"""Every size and count that a caller can reach. docs/reference/limits.md lists them."""

PLAYER_BYTES_MAX = 128
EVENT_ID_BYTES_MAX = 128
METADATA_BYTES_MAX = 1024
DISPLAY_NAME_BYTES_MAX = 256
DESCRIPTION_BYTES_MAX = 256
COLUMNS_MAX = 4
DECIMALS_MAX = 18

# Room for a full batch of the largest submissions.
REQUEST_BYTES_MAX = 20 << 20
SUBMISSIONS_MAX = 10_000
# Of a batch: a few seconds of work. Each ladder that a score feeds is an entry, and one more for so much metadata.
BATCH_ENTRIES_MAX = 200_000
METADATA_BYTES_AN_ENTRY = 128
RANK_QUERIES_MAX = 1_000
# The largest page, with details, stays under the 4 MiB that gRPC clients accept by default.
PAGE_SIZE_MAX = 2_000
PAGE_SIZE_DEFAULT = 10
NEIGHBOURS_MAX = 500
FRIENDS_MAX = 10_000
# For each router.
WATCHERS_MAX = 20_000
WATCHED_VIEWS_MAX = 5_000
WATCHED_ENTRIES_MAX = 200_000
ANNOUNCED_TOP_MAX = 100
CACHE_MAX_S = 3_600
# For each process. Players and the public are refused at half of these, which keeps room for game servers.
CALLS_IN_FLIGHT_MAX = 10_000
BYTES_IN_FLIGHT_MAX = 256 << 20
# For each method: those of its batches, and the entries of its pages that are not small. A second or two of work.
ITEMS_IN_FLIGHT_MAX = 50_000
PAGE_SIZE_SMALL = 100
# For each port.
CONNECTIONS_MAX = 25_000
UNREAD_BYTES_MAX = 64 << 20
CONNECTION_UNREAD_BYTES_MAX = 16 << 20
# Of single scores.
SIGNATURES_WAITING_MAX = 2_000
HEALTH_WATCHERS_MAX = 1_000

# With auth on. A token travels in a header, and gRPC may drop headers of over 8 KiB in all.
TOKEN_BYTES_MAX = 7_000
PUBLIC_TOP = 100
PLAYER_NEIGHBOURS_MAX = 50
PLAYER_FRIENDS_MAX = 1_000
PLAYER_STREAMS_MAX = 16
PUBLIC_STREAMS_MAX = 10_000
# Calls a second, for each router. So many items of a batch count as one call more.
ITEMS_A_CALL = 10
RATE = 50_000
PLAYER_RATE = 100
PUBLIC_RATE = 10_000

DEVICE_BYTES_MAX = 256
HOURLY_DEVICES_MAX = 32
VERIFY_KEYS_MAX = 4
# A board's quarantine: for each player, and for each slot, which makes 512 MiB in all.
PLAYER_HELD_MAX = 100
PLAYER_HELD_BYTES_MAX = 64 << 10
SLOT_HELD_BYTES_MAX = 2 << 20
# Of a hidden player's ladders, those that nobody else is in.
HIDDEN_LADDERS_MAX = 1_000
MODERATION_PAGE_MAX = 1_000

BOARDS_MAX = 10_000
LADDERS_MAX = 100_000
PINS_MAX = 100
SEGMENT_BYTES_MAX = 128
SUBMISSION_SEGMENTS_MAX = 16
DECLARED_SEGMENTS_MAX = 1_000
SEASONS_MAX = 1_000
SEASON_DAYS_MAX = 3_660
SCHEDULE_BYTES_MAX = 256
# One slot holds all the places of a period.
ENTRANTS_MAX = 100_000
ATTEMPTS_MAX = 1_000_000
LEAGUES_MAX = 100
GROUP_SIZE_MAX = 500
TIERS_MAX = 100
SEGMENTS_PAGE_MAX = 1_000
DURATION_MAX_S = 10_000 * 366 * 86_400
# About 20 bytes each and at most 30, so 20 to 30 GiB a cluster: two hours at 149,000 writes a second.
SLOT_EVENT_IDS_MAX = 4 << 20
SLOT_SOURCES_MAX = 100_000
# For each slot and source, at nine bytes each. More than an ingester ever has in flight.
SOURCE_REFUSALS_MAX = 20_000
KAFKA_EVENT_BYTES_MAX = 64 << 10

REASON_BYTES_MAX = 1024
HISTORY_PAGE_MAX = 1_000
# The journal entries that one page of history reads, and that one void does.
HISTORY_ENTRIES_MAX = 2_000
VOID_ENTRIES_MAX = 100_000
DISQUALIFIED_AT_ONCE_MAX = 10_000
# Of a call that hides, unhides or erases.
PLAYERS_AT_ONCE_MAX = 1_000
# The records of both players, as they are journaled: over 5,000 ladders, or 600 with the longest metadata.
MERGE_BYTES_MAX = 2 << 20
PLAYER_MERGES_MAX = 1_000
# Of a closed ladder that a clone ranks in another order, which a router sorts in memory.
CLONE_SORTED_ROWS_MAX = 1_000_000
# Of a closed period, all of which a router holds to read it: about 200,000 changed scores, or 500,000 removed.
REVISIONS_BYTES_MAX = 16 << 20

# Years 1 to 9999 less a margin, so that every time has a date in every zone.
TIME_MIN_US = -62_130_000_000 * 10**6
TIME_MAX_US = 221_845_392_000 * 10**6
FUTURE_MAX_US = 300 * 10**6

SCORE_MIN = -(2**63)
SCORE_MAX = 2**63 - 1

# Ranks up to this are never estimated, and the balancer keeps them in one band.
EXACT_TOP = 10_000
