"""Puts a router's services together."""

import asyncio
from contextlib import ExitStack
from functools import partial

from rankband.v1 import admin_pb2, audit_pb2, backup_pb2, events_pb2, leaderboard_pb2, moderation_pb2
from rankband_core.cluster.audit_log import Recorder
from rankband_core.cluster.catalog import join
from rankband_core.cluster.context import Context, retry_forever
from rankband_core.cluster.forwarding import coordinator_service
from rankband_core.cluster.histograms import Histograms
from rankband_core.cluster.targets import Targets
from rankband_core.server.services import service
from rankband_core.shardmap.entries import BOARDS, ERASURE
from rankband_router.admin.audit.actions import ActionLog
from rankband_router.admin.audit.history import History
from rankband_router.admin.audit.remedies import Remedies
from rankband_router.admin.backup import Backups
from rankband_router.admin.boards import Admin
from rankband_router.admin.moderation import Moderation
from rankband_router.admin.tournaments import Tournaments
from rankband_router.backends.bands import Bands
from rankband_router.backends.closed import Finals
from rankband_router.backends.homes import Homes
from rankband_router.backends.rank_resolver import RankResolver
from rankband_router.backends.reach import tell_reach
from rankband_router.events.service import Events
from rankband_router.read.friends import Friends
from rankband_router.read.leagues import LeagueGroups
from rankband_router.read.overtaken import find_overtaken
from rankband_router.read.pages import Pages
from rankband_router.read.periods import Periods
from rankband_router.read.ranks import Ranks
from rankband_router.read.scans import Scans
from rankband_router.read.summaries import Summaries
from rankband_router.read.watches import Watches
from rankband_router.write.handlers import Writes
from rankband_router.write.labels import Labels


class Router:
    def __init__(self, context: Context) -> None:
        self.ready = False
        self._context = context
        finals = Finals(context)
        targets, homes, bands = Targets(context), Homes(context, finals), Bands(context, finals)
        self.histograms = Histograms(context)
        places = RankResolver(context, bands, self.histograms)
        pages = Pages(context, targets, homes, bands, places)
        ranks = Ranks(context, targets, homes, places)
        leagues, tournaments = (
            LeagueGroups(context, targets, homes, finals, pages),
            Tournaments(context, targets, homes),
        )
        watches = Watches(targets, pages, ranks, leagues)
        self._caches = (finals.forget, pages.forget, watches.forget)
        writes = Writes(context, targets, homes, places, partial(find_overtaken, bands))
        self._to_close = (writes, ranks, pages, watches)
        self.leaderboard = service(
            leaderboard_pb2.DESCRIPTOR.services_by_name["LeaderboardService"],
            writes,
            ranks,
            watches,
            Labels(context, targets, homes),
            Friends(context, targets, homes, places),
            pages,
            leagues,
            tournaments,
            Summaries(context, targets, bands, finals),
            Scans(context, targets),
            Periods(context, targets, finals, homes),
        )._replace(end_watches=watches.close)
        self.admin = service(
            admin_pb2.DESCRIPTOR.services_by_name["AdminService"], Admin(context, targets), tournaments
        )
        self.backup = service(backup_pb2.DESCRIPTOR.services_by_name["BackupService"], Backups(context))
        self.moderation = service(
            moderation_pb2.DESCRIPTOR.services_by_name["ModerationService"], Moderation(context, targets, homes)
        )
        parts = History(context), Remedies(context, targets, finals), ActionLog(context)
        self.audit = service(audit_pb2.DESCRIPTOR.services_by_name["AuditService"], *parts)
        events = Events(context, self.leaderboard.handlers | self.moderation.handlers)
        admin, audit, moderation = map(events.announcing, (self.admin, self.audit, self.moderation))
        logged = map(Recorder(context).recording, (admin, audit, self.backup, coordinator_service(context)))
        feed = service(events_pb2.DESCRIPTOR.services_by_name["EventService"], events)._replace(
            end_watches=events.close
        )
        self.services = [self.leaderboard, *logged, moderation, feed]

    async def run(self) -> None:
        """Until cancelled. Raises `Misconfigured` if the store is not the cluster's."""
        view = self._context.view
        with ExitStack() as stack:
            stack.enter_context(view.listening(self._forget_erased))
            for part in self._to_close:
                stack.callback(part.close)
            while True:
                await retry_forever(lambda: join(self._context), "read the store")
                self.ready, cluster_id = True, view.cluster_id
                async with asyncio.TaskGroup() as tasks:
                    duties = tasks.create_task(self.histograms.follow()), tasks.create_task(tell_reach(self._context))
                    await view.until(lambda joined=cluster_id: view.cluster_id != joined)  # type: ignore[misc]
                    for duty in duties:
                        duty.cancel()
                self.ready = False

    def _forget_erased(self, keys: list[str]) -> None:
        deleted = any(key.startswith(BOARDS) and not self._context.view.changed_at(key) for key in keys)
        for forget in self._caches if deleted or ERASURE in keys else ():
            forget()
