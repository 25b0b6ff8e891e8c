// Offers gRPC calls to a server on loopback, and tells what became of each.
//
// Standard input is a JSON `load`. Its requests are sent in turn, with each ######## replaced by the call's number.
// Standard output is a JSON `outcome` for each call.
package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

type load struct {
	Port, InFlight, First    int // InFlight closes the loop, and Rate opens it
	Rate, Seconds, DeadlineS float64
	Method                   string
	Requests                 [][]byte
	Replies                  bool
}

type outcome struct {
	Number, Code  int
	SentS, TookS  float64
	Status, Reply []byte
}

type passThrough struct{}

func (passThrough) Name() string                   { return "proto" }
func (passThrough) Marshal(in any) ([]byte, error) { return in.([]byte), nil }
func (passThrough) Unmarshal(data []byte, out any) error {
	if reply, kept := out.(*[]byte); kept {
		*reply = bytes.Clone(data)
	}
	return nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func (l *load) send(channel *grpc.ClientConn, number int, began time.Time) outcome {
	request := bytes.ReplaceAll(l.Requests[number%len(l.Requests)], []byte("########"), fmt.Appendf(nil, "%08x", number))
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(l.DeadlineS*1e9))
	defer cancel()
	told := outcome{Number: number, SentS: time.Since(began).Seconds()}
	var reply any = &struct{}{}
	if l.Replies {
		reply = &told.Reply
	}
	result := status.Convert(channel.Invoke(ctx, l.Method, request, reply, grpc.ForceCodec(passThrough{})))
	told.Code, told.TookS = int(result.Code()), time.Since(began).Seconds()-told.SentS
	for _, detail := range result.Proto().GetDetails() {
		told.Status = detail.GetValue()
	}
	return told
}

func main() {
	debug.SetGCPercent(800) // It shares the cores with the server.
	var l load
	check(json.NewDecoder(os.Stdin).Decode(&l))
	var channels [4]*grpc.ClientConn
	for n := range channels {
		address, plain := fmt.Sprint("127.0.0.1:", l.Port), grpc.WithTransportCredentials(insecure.NewCredentials())
		channel, err := grpc.NewClient(address, plain, grpc.WithNoProxy())
		check(err)
		channels[n] = channel
	}

	output := bufio.NewWriterSize(os.Stdout, 1<<20)
	var writing sync.Mutex
	var calls sync.WaitGroup
	seats, began := make(chan bool, l.InFlight), time.Now()
	for sent := 0; time.Since(began).Seconds() < l.Seconds; sent++ {
		if l.InFlight > 0 {
			seats <- true
		} else {
			time.Sleep(time.Duration(float64(sent)/l.Rate*1e9) - time.Since(began))
		}
		calls.Add(1)
		go func() {
			defer calls.Done()
			told := l.send(channels[sent%len(channels)], l.First+sent, began)
			if l.InFlight > 0 {
				<-seats
			}
			writing.Lock()
			defer writing.Unlock()
			check(json.NewEncoder(output).Encode(told))
		}()
	}
	calls.Wait()
	check(output.Flush())
}
