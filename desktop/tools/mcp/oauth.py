"""Signing in to a remote server. The SDK does OAuth; this gives it a store and a client."""

from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

from anyio.to_thread import run_sync
from mcp.client.oauth import (
    AuthContext,
    Challenge,
    InMemoryOAuthStore,
    OAuthApp,
    RegisteredClient,
    ServerSettings,
    StoreKey,
    UserAuth,
    authorize_in_browser,
)

from desktop.store import secrets
from desktop.tools.mcp.servers import DEFAULT_REDIRECT_URI, McpServerConfig, slot_of
from desktop.tools.mcp.transports import plain_http_client

SIGN_IN_S = 600


class _KeychainStore(InMemoryOAuthStore):
    """Tokens are shared with other processes, as a refresh token may work only once."""

    def __init__(self, slot: str) -> None:
        super().__init__()  # for what lasts only as long as a sign-in
        self._slot, self._last = slot, ("", "")

    def read(self) -> tuple[str, str]:
        """The id and the value. The SDK reads at every request, so the keychain is spared."""
        while (held := secrets.held_in(self._slot)) != (last := self._last)[0]:
            self._last = held, held and (secrets.read(held) or "")
        return last

    async def get(self, key: StoreKey) -> str | None:
        if key.kind != "tokens":
            return await super().get(key)
        return _value_for(key, (await run_sync(self.read, abandon_on_cancel=True))[1])

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        if key.kind != "tokens":
            return await super().compare_and_set(key, expected, value, ttl)
        held, stored = await run_sync(self.read, abandon_on_cancel=True)
        if _value_for(key, stored) != expected:
            return False
        return await run_sync(secrets.swap, self._slot, held, value and f"{key} {value}")


def _value_for(key: StoreKey, stored: str) -> str | None:
    """The key stands for the address, which a variable may have changed."""
    owner, _, value = stored.partition(" ")
    return value if owner == str(key) else None


class Account:
    """One server's sign-in. Making one may wait for the keychain."""

    def __init__(self, name: str, stored: McpServerConfig, launch: McpServerConfig) -> None:
        self._client = launch.oauth
        self._issuer_slot = slot_of(name, stored, "issuer")
        self._issuer = (held := secrets.held_in(self._issuer_slot)) and secrets.read(held)
        store = _KeychainStore(slot_of(name, stored, "tokens"))
        store.read()  # now, since the SDK would not wait for a keychain to be unlocked
        # With no handler, the SDK never opens a browser by itself.
        app = OAuthApp(
            "Homespun",
            store=store,
            server_settings=self._settings,
            http_client_factory=partial(plain_http_client, launch.url),
        )
        self.auth: UserAuth = app.auth(launch.url, user_id="local")

    async def sign_in(self, challenge: Challenge | None, open_url: Callable[[str], object]) -> None:
        async def show(url: str) -> None:
            open_url(url)

        if challenge and challenge.server_url != self.auth.server_url:
            challenge = None
        if self._client.client_id and not self._issuer:
            # Trusted on first use, so that the server cannot later steer the secret elsewhere.
            self._issuer = (await self.auth.discover()).authorization_server.issuer
            held = secrets.held_in(self._issuer_slot)
            await run_sync(secrets.swap, self._issuer_slot, held, self._issuer)
        await authorize_in_browser(self.auth, challenge, open_url=show, timeout=SIGN_IN_S)

    async def _settings(self, _: AuthContext) -> ServerSettings:
        given, client = self._client, None
        if given.client_id and self._issuer:
            client = RegisteredClient(
                issuer=self._issuer,
                client_id=given.client_id,
                client_secret=given.client_secret or None,
            )
        redirect_uri = given.redirect_uri or (DEFAULT_REDIRECT_URI if client else None)
        return ServerSettings(
            client=client,
            scopes=given.scopes.split() or None,
            redirect_uri=redirect_uri,
            allow_fixed_redirect_uri=bool(redirect_uri),
        )


def has_own_key(launch: McpServerConfig) -> bool:
    """OAuth would replace it."""
    return "@" in urlsplit(launch.url).netloc or "authorization" in map(str.lower, launch.headers)
