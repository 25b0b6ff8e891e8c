// One connection, in HTTP/2 frames. A gRPC client would take more of two shared cores than the server that it floods.
package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/codes"
)

const firstWindow, frameBytesMax, prefixBytes = 65_535, 16_384, 5

type call struct {
	outcome
	id     uint32
	unsent []byte
	spent  int // of its window, less what the server has given back
}

type link struct {
	sync.Mutex
	load                 *load
	ended                func(*outcome)
	frames               *http2.Framer
	unwritten, block     bytes.Buffer
	headers              *hpack.Encoder
	wake                 chan bool
	open                 map[uint32]*call
	sending              []*call
	next, oldest         uint32
	window, streamWindow int
	closed               bool
}

func connect(l *load, ended func(*outcome)) *link {
	socket, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", l.Port))
	check(err)
	k := &link{load: l, ended: ended, wake: make(chan bool, 1), open: map[uint32]*call{}, next: 1, oldest: 1}
	k.window, k.streamWindow, k.headers = firstWindow, firstWindow, hpack.NewEncoder(&k.block)
	k.unwritten.WriteString(http2.ClientPreface)
	k.frames = http2.NewFramer(&k.unwritten, bufio.NewReaderSize(socket, 1<<16))
	k.frames.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	check(k.frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30}))
	check(k.frames.WriteWindowUpdate(0, 1<<30))
	go k.write(socket)
	go k.read()
	go k.expire()
	return k
}

// Every change ends with this, which sends as much as the windows allow.
func (k *link) release() {
	blocked := k.sending[:0]
	for _, c := range k.sending {
		for size := k.allowed(c); size > 0; size = k.allowed(c) {
			check(k.frames.WriteData(c.id, size == len(c.unsent), c.unsent[:size]))
			c.unsent, c.spent, k.window = c.unsent[size:], c.spent+size, k.window-size
		}
		if len(c.unsent) > 0 {
			blocked = append(blocked, c)
		}
	}
	if k.sending = blocked; k.unwritten.Len() > 0 && len(k.wake) == 0 {
		k.wake <- true
	}
	k.Unlock()
}

func (k *link) allowed(c *call) int {
	return min(len(c.unsent), k.window, k.streamWindow-c.spent, frameBytesMax)
}

// False if the server has closed the connection.
func (k *link) send(number int, request []byte) bool {
	k.Lock()
	defer k.release()
	if k.closed {
		return false
	}
	c := &call{outcome: outcome{Number: number, SentS: nowS()}, id: k.next}
	c.unsent = append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(request))), request...)
	k.block.Reset()
	for _, field := range [][2]string{
		{":method", "POST"}, {":scheme", "http"}, {":path", k.load.Method}, {":authority", "127.0.0.1"},
		{"content-type", "application/grpc"}, {"te", "trailers"}, {"grpc-timeout", fmt.Sprint(int(k.load.DeadlineS*1000), "m")},
	} {
		check(k.headers.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]}))
	}
	check(k.frames.WriteHeaders(http2.HeadersFrameParam{StreamID: c.id, BlockFragment: k.block.Bytes(), EndHeaders: true}))
	k.open[c.id], k.sending, k.next = c, append(k.sending, c), k.next+2
	return true
}

func (k *link) end(c *call, code codes.Code, reset bool) {
	if reset {
		check(k.frames.WriteRSTStream(c.id, http2.ErrCodeCancel))
	}
	if c.TookS = nowS() - c.SentS; code == codes.Canceled && c.TookS >= k.load.DeadlineS {
		code = codes.DeadlineExceeded
	}
	if code != codes.OK {
		c.Reply = nil
	}
	c.Code, c.unsent, c.Reply = int(code), nil, c.Reply[min(len(c.Reply), prefixBytes):]
	delete(k.open, c.id)
	k.ended(&c.outcome)
}

func (k *link) write(socket net.Conn) {
	var data []byte
	for range k.wake {
		k.Lock()
		data = append(data[:0], k.unwritten.Bytes()...)
		k.unwritten.Reset()
		k.Unlock()
		if _, err := socket.Write(data); err != nil {
			return // and `read` ends its calls
		}
	}
}

func (k *link) expire() {
	for range time.Tick(10 * time.Millisecond) {
		k.Lock()
		for ; k.oldest < k.next; k.oldest += 2 {
			if c := k.open[k.oldest]; c != nil && nowS()-c.SentS < k.load.DeadlineS {
				break
			} else if c != nil {
				k.end(c, codes.DeadlineExceeded, true)
			}
		}
		k.release()
	}
}

func (k *link) read() {
	for received := 0; ; {
		frame, err := k.frames.ReadFrame()
		k.Lock()
		if err != nil || frame.Header().Type == http2.FrameGoAway {
			for _, c := range k.open {
				k.end(c, codes.Unavailable, false)
			}
			k.closed = true
			k.Unlock()
			return
		}
		if frame.Header().Type == http2.FrameData {
			if received += int(frame.Header().Length); received > math.MaxUint16 {
				check(k.frames.WriteWindowUpdate(0, uint32(received)))
				received = 0
			}
		}
		if c := k.open[frame.Header().StreamID]; c != nil {
			k.hearOfCall(c, frame)
		} else if frame.Header().StreamID == 0 {
			k.hearOfConnection(frame)
		}
		k.release()
	}
}

func (k *link) hearOfCall(c *call, frame http2.Frame) {
	switch frame := frame.(type) {
	case *http2.WindowUpdateFrame:
		c.spent -= int(frame.Increment)
	case *http2.DataFrame:
		if k.load.Replies {
			c.Reply = append(c.Reply, frame.Data()...)
		}
	case *http2.RSTStreamFrame:
		if frame.ErrCode == http2.ErrCodeCancel {
			k.end(c, codes.Canceled, false)
		} else {
			k.end(c, codes.Internal, false)
		}
	case *http2.MetaHeadersFrame:
		code := int(codes.Unknown)
		for _, field := range frame.Fields {
			if field.Name == "grpc-status" {
				code, _ = strconv.Atoi(field.Value)
			} else if field.Name == "grpc-status-details-bin" {
				c.Status = field.Value
			}
		}
		if frame.StreamEnded() {
			k.end(c, codes.Code(code), len(c.unsent) > 0)
		}
	}
}

func (k *link) hearOfConnection(frame http2.Frame) {
	switch frame := frame.(type) {
	case *http2.WindowUpdateFrame:
		k.window += int(frame.Increment)
	case *http2.SettingsFrame:
		if size, given := frame.Value(http2.SettingInitialWindowSize); given {
			k.streamWindow = int(size)
		}
		if !frame.IsAck() {
			check(k.frames.WriteSettingsAck())
		}
	case *http2.PingFrame:
		check(k.frames.WritePing(true, frame.Data))
	}
}
