// Offers gRPC calls to a server on loopback, and tells what became of each.
//
// Standard input is a JSON `load`. Its requests are sent in turn, with each ######## replaced by the call's number.
// Standard output is a JSON `outcome` for each call.
package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"sync"
	"time"
)

const connections = 4

type load struct {
	Port, InFlight, First    int // InFlight closes the loop, and Rate opens it
	Rate, Seconds, DeadlineS float64
	Method                   string
	Requests                 [][]byte
	Replies                  bool
}

type outcome struct {
	Number, Code int
	SentS, TookS float64
	Status       string // the details, in base64
	Reply        []byte
}

var began = time.Now()

func nowS() float64 { return time.Since(began).Seconds() }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	var l load
	check(json.NewDecoder(os.Stdin).Decode(&l))
	output := bufio.NewWriterSize(os.Stdout, 1<<20)
	encoder, seats := json.NewEncoder(output), make(chan bool, l.InFlight)
	var writing sync.Mutex
	var calls sync.WaitGroup
	ended := func(told *outcome) {
		writing.Lock()
		defer writing.Unlock()
		check(encoder.Encode(told))
		if l.InFlight > 0 {
			<-seats
		}
		calls.Done()
	}

	began = time.Now()
	var links [connections]*link
	for n := range links {
		links[n] = connect(&l, ended)
	}
	for sent := 0; nowS() < l.Seconds; sent++ {
		if l.InFlight > 0 {
			seats <- true
		} else if earlyS := float64(sent)/l.Rate - nowS(); earlyS > 0 {
			time.Sleep(max(time.Duration(earlyS*1e9), time.Millisecond))
		}
		number := l.First + sent
		request := bytes.ReplaceAll(l.Requests[number%len(l.Requests)], []byte("########"), fmt.Appendf(nil, "%08x", number))
		calls.Add(1)
		for n := sent % connections; !links[n].send(number, request); {
			links[n] = connect(&l, ended)
		}
	}
	calls.Wait()
	check(output.Flush())
}
