import pytest

from rankband import BatchError, Client, RankbandError, submission
from tests.harness.ports import free_ports
from tests.harness.scraping import Scrape
from tests.harness.up import Up, wait_for
from tests.harness.web import fetch


def test_up_counts_what_it_did_and_names_no_user_text(tmp_path):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    with Up(tmp_path, "--shards", 1, "--metrics-listen", address) as up, Client(up.address, token="") as client:
        client.create_board("secret-board")
        client.submit_many(submission("secret-board", f"secret-{number}", number) for number in range(50))
        with pytest.raises(BatchError):
            client.submit_many([submission("secret-typo", "secret-1", 1)] * 2)
        with pytest.raises(RankbandError):
            client.rank("secret-typo", "secret-1")
        assert client.rank("secret-board", "secret-1")
        assert fetch(up.url, "/v1/boards/secret-typo/top").status == 404

        scrape = Scrape(address)
        assert "secret" not in scrape.text
        assert scrape.total("batch_writes_sum") == scrape.total("node_keys", shard="node-1") == 50
        assert scrape.total("node_largest_band_keys") == 50
        assert scrape.total("scores_failed_total", reason="BOARD_NOT_FOUND") == 2
        assert scrape.total("call_seconds_count", method="GetRank") == 2
        assert scrape.total("call_failures_total", method="GetRank", reason="BOARD_NOT_FOUND") == 1
        assert scrape.total("call_failures_total", protocol="http", method="/v1/boards/{board}/top") == 1
        assert scrape.total("journal_append_seconds_count") >= 1 and scrape.total("journal_bytes_total") > 0
        assert scrape.total("cluster_serving") == scrape.total("serving") == 1

        assert fetch(f"http://{address}", "/live").status == 200
        assert fetch(f"http://{address}", "/").status == 404
        assert fetch(f"http://{address}", "/metrics", headers={"Host": "page.example"}).status == 403

        client.submit("secret-board", "secret-newcomer", 1)
        wait_for(lambda: Scrape(address).total("node_keys") == 51)
