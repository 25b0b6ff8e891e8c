#!/bin/bash
# Grows a cluster on one machine, loses a node, and restores a backup. Run it in an empty folder with a short path.
export RANKBAND_ETCD=127.0.0.1:23790 RANKBAND_STORE=sqlite://$PWD/store.db RANKBAND_ADDRESS=127.0.0.1:7420
etcd --listen-client-urls http://$RANKBAND_ETCD --advertise-client-urls http://$RANKBAND_ETCD \
  --listen-peer-urls http://127.0.0.1:23800 2>etcd.log &
for n in 1 2 3 4 5; do redis-server --port 0 --unixsocket $PWD/$n.sock --save '' >redis-$n.log & done
until grep -q 'ready to serve' etcd.log; do sleep 1; done

serve() { rankband serve "$@" >>roles.log 2>&1 & roles+=($!); }
node() { serve node --name node-$1 --redis unix://$PWD/$1.sock; }
whole() { until rankband status; do sleep 2; done; }
start() {
  roles=()
  node 1; node 2; node 3
  serve coordinator --listen 127.0.0.1:0 --expect-nodes 3
  serve router --listen $RANKBAND_ADDRESS
  whole
}

start
(echo player,score; seq 30000 | sed 's/.*/p&,&/') >scores.csv
rankband board create kills
rankband import kills scores.csv

node 4; node 5                                # grow
until [ $(grep -c '^node-[45] is serving' roles.log) = 2 ]; do sleep 1; done
rankband coordinator rebalance
rankband coordinator bands kills

kill -9 ${roles[1]}; unset 'roles[1]'         # lose node-2
whole
rankband coordinator forget node-2

rankband backup monday                        # back up, and restore
kill ${roles[@]}; wait ${roles[@]}
export RANKBAND_STORE=sqlite://$PWD/restored.db RANKBAND_ETCD_PREFIX=/restored/
rankband restore monday --store $RANKBAND_STORE
start
rankband coordinator verify

kill ${roles[@]}; wait ${roles[@]}
kill $(jobs -p); wait
