import gzip
import threading
import time
from ipaddress import IPv4Address, IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled, HomespunError
from desktop.tools.builtin.web import addresses, client
from tests.support.web import OTHER_PUBLIC, PUBLIC

PRIVATE = ("127.0.0.1", "10.1.2.3", "192.168.0.9", "169.254.7.7", "100.64.0.1", "0.0.0.0")
PRIVATE += ("224.0.0.9", "192.0.0.9", "::1", "::", "fe80::7", "fd00::7", "fec0::7", "ff0e::7")
ODD = ("2130706433", "0x7f.1", "0177.0.0.1", "127.1", "127.0.0.1.", "0x7f.0.0.0x1", "127。0。0。1")
ODD += ("%31%32%37.0.0.1", "localhost", "a.LOCALHOST.", "nas", "nas.local", "[::ffff:7f00:1]")


def get(web, url, cancel=None):
    return client.Client(web.network, cancel or CancelToken()).get(addresses.public_url(url))


def drip():
    while True:
        yield b"x"
        time.sleep(0.01)


def test_spellings_that_are_refused():
    hosts = [f"[{each}]" if ":" in each else each for each in PRIVATE] + list(ODD)
    others = ["file:///a", "ftp://site.test/", "data:,a", "https://me:pw@site.test/", "", "http://"]
    others += ["http://site.test:99999/", "http://site.test\\@10.1.2.3/", "site.test/" + "a" * 2000]
    for text in [f"http://{host}/" for host in hosts] + others:
        with pytest.raises(HomespunError):
            addresses.public_url(text)
    assert str(addresses.public_url("Bücher.test:8443#a")) == "https://xn--bcher-kva.test:8443/"
    assert all(map(addresses.is_public, (PUBLIC, "2a00::7", f"64:ff9b::{PUBLIC}")))


@given(st.ip_addresses(network="10.0.0.0/8") | st.ip_addresses(network="127.0.0.0/8"))
def test_no_ipv6_form_hides_a_private_address(inner):
    prefixes = ("::", "::ffff:", "::ffff:0:", "64:ff9b::", "64:ff9b:1::", "2a00::5efe:")
    six_to_four = IPv6Address(0x2002 << 112 | int(inner) << 80)
    teredo = f"2001::{IPv4Address(int(inner) ^ 0xFFFFFFFF)}"
    forms = [f"{prefix}{inner}" for prefix in prefixes] + [str(six_to_four), teredo]
    assert not any(map(addresses.is_public, forms))


@given(st.sampled_from(["", "http://", "http://a.", "//"]), st.text("ax0n-.:/@[]%\\?#é。\0\ud800 "))
def test_any_text_is_refused_or_means_the_same_again(start, rest):
    try:
        url = addresses.public_url(start + rest)
    except HomespunError:
        return
    assert addresses.public_url(str(url)) == url


def test_a_name_with_any_private_address_is_not_dialled(web):
    for address in PRIVATE:
        web.names["site.test"] = [PUBLIC, address]
        with pytest.raises(HomespunError, match="not on the public web"):
            get(web, "http://site.test/")
    assert web.dialled == []


def test_the_checked_address_is_used_and_tls_is_verified_against_the_name(web):
    web.page("/", "hello")
    web.names |= {"site.test": [OTHER_PUBLIC, PUBLIC], "impostor.test": [PUBLIC]}
    web.down = {OTHER_PUBLIC}
    assert get(web, "https://site.test/").body == b"hello"
    assert (web.resolved, web.dialled) == (["site.test"], [OTHER_PUBLIC, PUBLIC])
    assert web.seen[0].headers["Host"] == "site.test"
    with pytest.raises(HomespunError, match="certificate"):
        get(web, "https://impostor.test/")
    assert len(web.seen) == 1


def test_each_redirect_is_checked_and_carries_no_cookie(web):
    web.names["inside.test"] = ["10.1.2.3"]
    for target in ("http://inside.test/", "//127.0.0.1/", "file:///a", "http://a:b@site.test/"):
        web.redirect("/go", target)
        with pytest.raises(HomespunError):
            get(web, "http://site.test/go")
    assert web.dialled == [PUBLIC] * 4
    web.redirect("/go", "/end", Set_Cookie="a=b")
    web.page("/end", "here")
    assert get(web, "http://site.test/go").url == "http://site.test/end"
    assert not {"Cookie", "Authorization", "Referer"} & set(web.seen[-1].headers)
    web.reset().redirect("/go", "/go")
    with pytest.raises(HomespunError, match="redirected more than 5"):
        get(web, "http://site.test/go")
    assert len(web.seen) == 6


def test_size_is_limited_after_decompression(web, monkeypatch):
    monkeypatch.setattr(client, "LARGEST", 50_000)
    web.page("/fits", gzip.compress(bytes(50_000)), Content_Encoding="gzip")
    web.page("/bomb", gzip.compress(bytes(50_001)), Content_Encoding="gzip")
    web.page("/nested", gzip.compress(gzip.compress(b"a")), Content_Encoding="gzip, gzip")
    web.page("/broken", b"not gzip", Content_Encoding="gzip")
    web.page("/endless", iter(lambda: bytes(9999), None))
    assert len(get(web, "http://site.test/fits").body) == 50_000
    cases = {"bomb": "sent more", "endless": "sent more", "nested": "once", "broken": "broken"}
    for path, words in cases.items():
        with pytest.raises(HomespunError, match=words):
            get(web, f"http://site.test/{path}")


def test_the_time_limit_and_stop_hang_up_on_a_slow_site(web, monkeypatch):
    cancel = CancelToken()

    def stopping():
        cancel.cancel()
        yield from drip()

    web.page("/", stopping())
    with pytest.raises(Cancelled):
        get(web, "http://site.test/", cancel)
    assert web.hung_up.wait(10)
    monkeypatch.setattr(client, "PATIENCE_S", 0.1)
    web.page("/", drip())
    with pytest.raises(HomespunError, match="did not finish"):
        get(web, "http://site.test/")


def test_stop_does_not_wait_for_a_silent_resolver(web):
    cancel, released = CancelToken(), threading.Event()
    network = web.network._replace(resolve=lambda _: (cancel.cancel(), released.wait(), [])[2])
    with pytest.raises(Cancelled):
        client.Client(network, cancel).get(addresses.public_url("site.test"))
    released.set()
    assert web.dialled == []


def test_a_proxy_is_given_the_checked_address(web, monkeypatch):
    web.page("/", "hello")
    monkeypatch.setenv("HTTPS_PROXY", web.proxy)
    monkeypatch.setenv("NO_PROXY", "other.test")
    assert get(web, "https://site.test/").body == get(web, "https://other.test/").body == b"hello"
    web.names["site.test"] = ["10.1.2.3"]
    with pytest.raises(HomespunError, match="not on the public web"):
        get(web, "https://site.test/")
    assert web.tunnels == [f"{PUBLIC}:443"]
