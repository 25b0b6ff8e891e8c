// Posts a match to the board "wins" and reads a rank: npm start ADDRESS MATCH_ID
import { setTimeout as sleep } from "node:timers/promises";
import { type CallOptions, credentials, Metadata, type ServiceError, status } from "@grpc/grpc-js";
import * as rb from "./gen/rankband/v1/leaderboard.js";

const [address, eventId] = process.argv.slice(2);
if (!address || !eventId) throw new Error("usage: npm start ADDRESS MATCH_ID");

const token = process.env.RANKBAND_TOKEN;
const metadata = new Metadata();
if (token) metadata.set("authorization", `Bearer ${token}`);
// A token travels only under TLS.
const client = new rb.LeaderboardServiceClient(address, token ? credentials.createSsl() : credentials.createInsecure(), {
  "grpc.service_config": JSON.stringify({ loadBalancingConfig: [{ round_robin: {} }] }),
});

type Done<Reply> = (error: ServiceError | null, reply: Reply) => void;
type Failure = { code: number; message: string };
// A router that is stopping cancels the calls that it has not yet taken in.
const retryable = ({ code }: Failure) => [status.UNAVAILABLE, status.DEADLINE_EXCEEDED, status.CANCELLED].includes(code);

// For reads, and for writes that have an event id. Any other write could count twice.
async function retry<Reply>(
  call: (options: CallOptions, done: Done<Reply>) => void,
  failedItems: (reply: Reply) => Failure[] = () => [],
): Promise<Reply> {
  const giveUpAt = Date.now() + 60_000;
  for (let pauseMs = 50; ; pauseMs = Math.min(2 * pauseMs, 2_000)) {
    const [error, reply] = await new Promise<Parameters<Done<Reply>>>((resolve) =>
      call({ deadline: Date.now() + 10_000 }, (...outcome) => resolve(outcome)),
    );
    const failures = error ? [error] : failedItems(reply);
    if (!failures.length) return reply;
    if (!failures.some(retryable) || Date.now() > giveUpAt) throw new Error(failures[0].message, { cause: failures });
    await sleep(pauseMs * (0.5 + Math.random() / 2));
  }
}

// An event id belongs to one board and player, so the match's id serves them all.
const match = rb.SubmitScoresRequest.create({
  submissions: [
    { board: "wins", player: "ann", score: 3n, eventId },
    { board: "wins", player: "bob", score: 1n, eventId },
  ],
});
await retry<rb.SubmitScoresResponse>(
  (options, done) => client.submitScores(match, metadata, options, done),
  // An item fails alone. Sending the whole match again is safe: what has counted is a duplicate.
  (reply) => reply.results.flatMap((result) => result.error ?? []),
);

const question = rb.GetRankRequest.create({ ladder: { board: "wins" }, player: "ann" });
const { rank } = await retry<rb.GetRankResponse>((options, done) => client.getRank(question, metadata, options, done));
console.log(rank?.entry ? `ann is #${rank.entry.rank} of ${rank.total} with ${rank.entry.score}` : "ann is not ranked");
client.close();
