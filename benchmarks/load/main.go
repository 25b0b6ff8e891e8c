// Replays encoded gRPC requests at a server on loopback. A Python client would be the bottleneck of single calls.
//
// Standard input is records of four length-prefixed fields: method, bearer token, message, and the label under which
// the call's time is reported. Requests are sent in order, each at most once, and all that are sent are waited for.
// An interrupt ends the sending early.
package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"flag"
	"io"
	"log"
	"os"
	"os/signal"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
)

const connections = 4

type request struct {
	method, token, label string
	message              []byte
	took                 time.Duration
	err                  error
}

// passThrough leaves messages as bytes, and replies unread.
type passThrough struct{}

func (passThrough) Name() string                   { return "proto" }
func (passThrough) Marshal(in any) ([]byte, error) { return in.([]byte), nil }
func (passThrough) Unmarshal([]byte, any) error    { return nil }

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func readRequests(input *bufio.Reader) (requests []request) {
	field := func() []byte {
		data := make([]byte, 4)
		must(io.ReadFull(input, data))
		data = make([]byte, binary.BigEndian.Uint32(data))
		must(io.ReadFull(input, data))
		return data
	}
	for _, err := input.Peek(1); err == nil; _, err = input.Peek(1) {
		method, token, message, label := field(), field(), field(), field()
		requests = append(requests, request{method: string(method), token: string(token), message: message, label: string(label)})
	}
	return requests
}

func (r *request) send(channel *grpc.ClientConn, due time.Time) {
	ctx := context.Background()
	if r.token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+r.token)
	}
	r.err = channel.Invoke(ctx, r.method, r.message, nil, grpc.ForceCodec(passThrough{}))
	r.took = time.Since(due)
}

func report(sent []request, elapsed time.Duration) {
	times, failed, firstError := map[string][]float64{}, 0, ""
	for _, r := range sent {
		if r.err == nil {
			times[r.label] = append(times[r.label], r.took.Seconds()*1000)
		} else if failed++; failed == 1 {
			firstError = r.err.Error()
		}
	}
	p50, p99 := map[string]float64{}, map[string]float64{}
	for label, took := range times {
		slices.Sort(took)
		p50[label], p99[label] = took[len(took)/2], took[len(took)*99/100]
	}
	result := map[string]any{
		"sent": len(sent), "failed": failed, "error": firstError, "seconds": elapsed.Seconds(), "p50_ms": p50, "p99_ms": p99,
	}
	must(os.Stdout.Write(must(json.Marshal(result))))
}

func main() {
	port := flag.String("port", "", "the server's port on 127.0.0.1")
	inFlight := flag.Int("in-flight", 1, "calls in flight at most")
	limit := flag.Duration("for", 5*time.Second, "when to stop sending")
	rate := flag.Float64("rate", 0, "calls a second, timed from when each was due; 0 sends as fast as replies come")
	authority := flag.String("ca", "", "a certificate authority's file, for TLS")
	flag.Parse()

	sending, _ := signal.NotifyContext(context.Background(), os.Interrupt)
	requests := readRequests(bufio.NewReaderSize(os.Stdin, 1<<20))
	security := insecure.NewCredentials()
	if *authority != "" {
		security = must(credentials.NewClientTLSFromFile(*authority, ""))
	}
	var channels [connections]*grpc.ClientConn
	for n := range channels {
		channels[n] = must(grpc.NewClient("127.0.0.1:"+*port, grpc.WithTransportCredentials(security), grpc.WithNoProxy()))
		channels[n].Connect()
	}
	time.Sleep(100 * time.Millisecond)

	var turn sync.Mutex
	var workers sync.WaitGroup
	sent, began := 0, time.Now()
	next := func() (index int, ok bool) {
		turn.Lock()
		defer turn.Unlock()
		if index, ok = sent, sent < len(requests) && time.Since(began) < *limit && sending.Err() == nil; ok {
			sent++
		}
		return index, ok
	}
	for worker := range *inFlight {
		workers.Add(1)
		go func() {
			defer workers.Done()
			for index, ok := next(); ok; index, ok = next() {
				due := time.Now()
				if *rate > 0 {
					due = began.Add(time.Duration(float64(index) / *rate * float64(time.Second)))
					time.Sleep(time.Until(due))
				}
				requests[index].send(channels[worker%connections], due)
			}
		}()
	}
	workers.Wait()
	report(requests[:sent], time.Since(began))
}
