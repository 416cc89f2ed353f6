import socket
import threading
import time
from concurrent.futures import CancelledError
from email.utils import formatdate

import pytest
import requests
from support.server import closed_url, failing, own_certificate, relaying, serving

from kernelkiln import KilnError
from kernelkiln.inputs.remotes import http
from kernelkiln.inputs.remotes.addresses import Remote


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "a b+é").mkdir()
    (folder / "index.html").write_text("page")
    return folder


@pytest.mark.parametrize("host", ["", "localhost", "mirror.example"])
@pytest.mark.parametrize("end", ["", "/", "/index.html#sha256=0"])
def test_a_folder_serves_its_index(folder, host, end):
    assert http.session().get(folder.as_uri().replace("//", f"//{host}") + end).text == "page"


@pytest.mark.parametrize("name", ["", "absent"])
def test_what_a_folder_lacks_is_not_found(tmp_path, name):
    assert http.session().get((tmp_path / name).as_uri()).status_code == 404


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr("time.sleep", asked.append)
    return asked


def remote(url):
    return Remote("the mirror", url, "a setting")


def test_a_get_rides_out_faults_and_says_so(site, waits, capsys):
    site.files["/a"] = b"content"
    with relaying(site.url, failing(429, "drop", 503, 502)) as url:
        assert http.session().get(f"{url}/a").content == b"content"
    assert waits == [3, 2, 4, 8]
    assert capsys.readouterr().err.count("waiting") == 4


def test_requests_within_an_attempt_do_not_multiply_the_patience(site, waits):
    site.files["/a"] = lambda handler: handler.answer(503)
    with pytest.raises(KilnError, match=r"the mirror.*503 Service Unavailable"):
        http.patiently(
            remote(site.url), lambda: http.session().get(f"{site.url}/a").raise_for_status()
        )
    assert 60 < sum(waits) < 90


@pytest.mark.parametrize("status", [429, 403, 503])
@pytest.mark.parametrize(
    "form", [str, lambda seconds: formatdate(time.time() + seconds, usegmt=True)]
)
def test_retry_after_is_honoured_unless_it_asks_for_hours(site, waits, status, form):
    asked = [40, 7200]
    site.files["/a"] = lambda handler: handler.answer(status, {"Retry-After": form(asked.pop(0))})
    with pytest.raises(KilnError, match=r"asks for a wait of 2\.0 h"):
        http.session().get(f"{site.url}/a")
    assert waits == [pytest.approx(40, abs=10)]


def test_a_closed_port_is_waited_for_only_after_the_server_was_there(site, waits):
    with pytest.raises(KilnError, match="connection refused"):
        http.session().get(closed_url())
    assert waits == []
    site.files |= {"/a": lambda handler: None, "/b": b"back"}
    places = iter([f"{site.url}/a", closed_url(), f"{site.url}/b"])
    assert http.patiently(remote(site.url), lambda: requests.get(next(places))).text == "back"


def test_a_thread_stops_waiting_when_it_is_told(site):
    stop = threading.Event()
    site.files["/a"] = lambda handler: stop.set()
    with pytest.raises(CancelledError), http.until(stop):
        http.session().get(f"{site.url}/a")


def test_the_check_for_reach_never_waits(site, waits):
    site.files["/"] = lambda handler: None
    http.require_reachable([remote(site.url)])
    assert "the connection broke" in str(http.trouble_with(remote(site.url)))
    with pytest.raises(KilnError, match="connection refused"):
        http.require_reachable([remote(site.url), remote(closed_url())])
    assert waits == []


def test_a_name_that_dns_lacks_is_named(waits, monkeypatch):
    def unknown(*_):
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    monkeypatch.setattr("socket.getaddrinfo", unknown)
    with pytest.raises(KilnError, match="example: its name is not known to DNS"):
        http.session().get("https://proxy-certificate.example")
    assert waits == []


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_fails_is_named(site, waits, scheme):
    def through(proxy):
        url, proxies = site.url.replace("http", scheme), {scheme: proxy}
        get = lambda: http.session().get(url, proxies=proxies).raise_for_status()  # noqa: E731
        return http.patiently(remote(url), get)

    with pytest.raises(KilnError, match="the proxy failed: connection refused"):
        through(closed_url())
    with relaying(site.url, failing(407)) as proxy, pytest.raises(KilnError, match="proxy wants a"):
        through(proxy)
    assert waits == []


def test_a_certificate_that_is_not_trusted_is_named(here, waits):
    context = own_certificate(here)
    with serving(tls=context) as site, pytest.raises(KilnError, match="certificate is not trusted"):
        http.session().get(site.url)
    assert waits == []


def test_asking_for_a_size_reads_nothing(folder):
    answer = http.session().head((folder / "index.html").as_uri())
    assert (answer.headers["Content-Length"], answer.content) == ("4", b"")
