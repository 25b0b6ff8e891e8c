# Each cluster is one job. An alert's summary says what is wrong, and its description says what to do.
groups:
  - name: rankband
    rules:
      - alert: RankbandNotServing
        # Slots change homes two at a time, so all through a long rebalance or drain two are not served.
        expr: >-
          max by (job) (rankband_cluster_serving) == 0 unless (
            max by (job) (rankband_cluster_slots_unserved) > 0 <= 2
            and max by (job) (changes(rankband_node_slots[2m])) > 0
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Some slots or bands are not served. Run rankband status."
          description: "rankband status names the cause. docs/operators/failures.md says what to do about each."

      - alert: RankbandNoLeader
        expr: count by (job) (rankband_info) unless max by (job) (rankband_coordinator_leading) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No coordinator leads, so nothing fails over."
          description: "Check the coordinators and etcd."

      - alert: RankbandProcessDown
        expr: up == 0 and on (job) count by (job) (last_over_time(rankband_info[1d]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A process cannot be scraped."
          description: "Read its log."

      - alert: RankbandAllDown
        expr: count by (job) (last_over_time(rankband_info[1d])) unless count by (job) (rankband_info)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No process of the cluster can be scraped."
          description: "Look at the processes, and at the network path to their metrics."

      - alert: RankbandWritesRefused
        expr: rankband_node_refusing_writes == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A node refuses writes. Run rankband status."
          description: "Check the store, etcd and Redis's memory."

      - alert: RankbandCallsFailing
        expr: |
          sum by (job) (
            rate(rankband_call_failures_total{reason=~"NOT_READY|OVERLOADED|OUTCOME_UNKNOWN|INTERNAL"}[5m])
            and ignoring (reason) rankband_call_seconds_count # which leaves out streams
          ) / sum by (job) (rate(rankband_call_seconds_count[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of calls fail through no fault of their callers."
          description: "Look at the reasons in rankband_call_failures_total. OVERLOADED needs more routers or nodes."

      - alert: RankbandCallsSlow
        expr: |
          histogram_quantile(0.99, sum by (job, method, le) (rate(rankband_call_seconds_bucket{method=~"SubmitScore|GetRank|ListEntries|ListAround"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of a method's calls take more than 250 ms."
          description: "Look at CPU and at the store's latency, in rankband_journal_append_seconds_bucket."

      - alert: RankbandNodeDown
        expr: sum by (job) (rankband_cluster_nodes{state=~"down|unreachable"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A node is down, and the others carry its share."
          description: "Start it, or remove it with rankband coordinator forget."

      - alert: RankbandNodeFlapping
        expr: increase(rankband_lives_ended_total[30m]) > 2.5
        labels: {severity: warning}
        annotations:
          summary: "A node keeps losing its lease or its Redis."
          description: "Its log says why. If it is short of CPU, give it more or raise --lease."

      - alert: RankbandDeliveryLag
        expr: rankband_node_delivery_lag_seconds > 5
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Writes wait for a band to confirm their keys."
          description: "Find the node that does not answer."

      - alert: RankbandSnapshotLag
        expr: rankband_node_snapshot_lag_bytes > 256 * 1024 * 1024
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Snapshots are behind the journal, so a failover would be slow."
          description: "Give the store more capacity."

      - alert: RankbandRedisFilling
        expr: rankband_node_redis_bytes / (rankband_node_redis_max_bytes > 0) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A Redis is over 80% of its maxmemory."
          description: "Add memory or a node."

      - alert: RankbandEtcdUncompacted
        expr: rankband_etcd_uncompacted == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "etcd's history is not compacted, and will fill its quota."
          description: "Start etcd with --auto-compaction-retention=5m."

      - alert: RankbandPublishFailing
        expr: rankband_publish_failing_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: "A published top is not being kept current. The leading coordinator's log says why."
          description: "Check the bucket and its login."

      - alert: RankbandWebhookBehind
        expr: rankband_webhook_lag_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Events wait for the webhook's receiver. Run rankband status."
          description: "rankband status says what the receiver last answered."

      - alert: RankbandHistogramsOld
        expr: max by (job) (rankband_histograms_max_age_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Approximate ranks take the exact path, as a histogram is over a minute old."
          description: "Check the leader's CPU, and look for a band that is down."

      - alert: RankbandIngestBehind
        expr: rankband_topic_behind_seconds > 300 or rankband_topic_has_ingester == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Events wait in Kafka, and periods cannot close."
          description: "rankband status says what the topic waits for."

      - alert: RankbandDeadLetters
        expr: sum by (job, topic) (increase(rankband_ingest_records_total{fate="dead_letter"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Events were refused, and went to the dead-letter topic."
          description: "Mend the cause, then run rankband ingest resend."

      - alert: RankbandRecordsLost
        # A new ingester finds the loss before its first scrape, and `increase` does not see a first value.
        expr: >-
          increase(rankband_ingest_lost_offsets_total[1h]) > 0
          or (rankband_ingest_lost_offsets_total > 0 unless rankband_ingest_lost_offsets_total offset 1h)
        labels: {severity: critical}
        annotations:
          summary: "Kafka deleted records before they were read, so their scores are missing."
          description: "The ingester's log names the offsets. Publish those events again, and lengthen the topic's retention."

      - alert: RankbandClockStepped
        expr: rankband_clock_ahead_seconds != 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A wall clock has jumped, and is not being followed. Check it within 15 minutes."
          description: "Correct that clock. A jump that most of the cluster's clocks show for 15 minutes is taken as right."
