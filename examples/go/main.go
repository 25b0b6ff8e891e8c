// Posts a match to the board "wins" and reads a rank: go run . ADDRESS MATCH_ID
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	rb "example.com/game/gen/rankband/v1"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: go run . ADDRESS MATCH_ID")
	}
	address, matchID := os.Args[1], os.Args[2]
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	security := insecure.NewCredentials()
	if token := os.Getenv("RANKBAND_TOKEN"); token != "" {
		security = credentials.NewTLS(nil) // A token travels only under TLS.
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	connection, err := grpc.NewClient(address, grpc.WithTransportCredentials(security),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`))
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()
	client := rb.NewLeaderboardServiceClient(connection)

	// An event id belongs to one board and player, so the match's id serves them all.
	match := &rb.SubmitScoresRequest{Submissions: []*rb.Submission{
		{Board: "wins", Player: "ann", Score: 3, EventId: matchID},
		{Board: "wins", Player: "bob", Score: 1, EventId: matchID},
	}}
	err = retry(ctx, func(ctx context.Context) error {
		reply, err := client.SubmitScores(ctx, match)
		// An item fails alone. Sending the whole match again is safe: what has counted is a duplicate.
		for _, result := range reply.GetResults() {
			if failure := result.GetError(); failure != nil && !retryable(err) {
				err = status.Errorf(codes.Code(failure.Code), "%s: %s", failure.Reason, failure.Message)
			}
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}

	var reply *rb.GetRankResponse
	err = retry(ctx, func(ctx context.Context) (err error) {
		reply, err = client.GetRank(ctx, &rb.GetRankRequest{Ladder: &rb.Ladder{Board: "wins"}, Player: "ann"})
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	if entry := reply.GetRank().GetEntry(); entry != nil {
		fmt.Printf("ann is #%d of %d with %d\n", entry.Rank, reply.Rank.Total, entry.Score)
	} else {
		fmt.Println("ann is not ranked")
	}
}

// retry is for reads, and for writes that have an event id. Any other write could count twice.
func retry(ctx context.Context, call func(context.Context) error) error {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := call(attempt)
		cancel()
		if !retryable(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
}

// A router that is stopping cancels the calls that it has not yet taken in.
func retryable(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled
}
