"""The server."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypedDict, TypeVar, overload

from ferrule import _native
from ferrule._model.principal import Principal
from ferrule._model.results import PromptResult, ResourceResult, ToolResult
from ferrule._runtime.direct import DirectCalls
from ferrule._runtime.service import Service
from ferrule._runtime.shared import SharedRuntime
from ferrule._runtime.table import INCLUDERS, HandlerTable
from ferrule._server import advice
from ferrule._server.application import application_of
from ferrule._server.foreground import refuse_running_loop, run_on_loop, run_until_stopped
from ferrule._server.middleware import Middleware, Wrapped
from ferrule._server.registry import Definition, PromptOptions, Registry, ResourceOptions, ToolOptions
from ferrule._server.serving import HttpOptions, HttpServer, Stream, Transport, prepared
from ferrule._server.verifier import login_rule_handler, verifier_handler
from ferrule._util.awaitable import ReadyList
from ferrule._util.json import camel_case, given, listed, plain

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ferrule._model.auth import Auth, RateLimit
    from ferrule._server.openapi import Description, OpenApiOptions, RouteOptions
    from ferrule._server.proxy import ProxyOptions, ProxyTarget
    from ferrule._web.asgi import Application, AsgiApp
    from ferrule._web.wsgi import WsgiApp, WsgiApplication

F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M", bound=Middleware)


class MountSettings(TypedDict, total=False):
    origin_allow: Sequence[str]
    host_allow: Sequence[str]
    health_path: str | None
    metrics_path: str | None
    shutdown_grace: float


class Server:
    """An MCP server. It starts no thread until it is served, and what it offers can change while it is.

    Args:
        name: The name that clients see.
        version: The server's own version.
        instructions: Advice to the model on using the server.
        extensions: Extensions of the server's own: the settings of each, by its identifier.
        lifespan: Takes the server and gives a context manager, sync or async, that is open while it serves.
        legacy_compat: Whether clients that open with `initialize` are served.
        mask_errors: Whether an unexpected exception shows the client only a reference to the log.
        unknown_arguments: Whether a call with an argument that the tool lacks is refused, or the argument dropped.
        state_keys: Random secrets of 32 bytes or more that seal `requestState`. The first seals, and all open.
        store: Where tasks and the like are kept: `"memory"`, a `sqlite://` URL or a `redis://` URL. By default a
            SQLite file in the user's state folder, which all the workers of this program share.
        cache_ttl: For how many seconds a client may cache lists and resources.
        cache_scope: Whether callers may share what they cache.
        page_size: The most items in one page of a list. By default a list is one page.
        search_tools: Whether clients are listed one tool that searches and one that calls, in place of all.
        limits: Bounds on memory and time, by name.
        auth: Who may call over HTTP. By default anyone who can reach the endpoint.
        rate_limit: How many requests each principal may make.
        audit: Whether each call is logged to `ferrule.audit`, without its arguments.
        max_workers: The most threads that run `def` handlers at once.
    """

    def __init__(
        self,
        name: str,
        *,
        version: str | None = None,
        title: str | None = None,
        description: str | None = None,
        website_url: str | None = None,
        icons: Sequence[Any] = (),
        instructions: str | None = None,
        extensions: Mapping[str, Mapping[str, Any]] | None = None,
        lifespan: Callable[[Server], Any] | None = None,
        legacy_compat: bool = True,
        mask_errors: bool = True,
        unknown_arguments: Literal["reject", "ignore"] = "reject",
        state_keys: Sequence[bytes | str] = (),
        store: str | None = None,
        cache_ttl: float = 0,
        cache_scope: Literal["private", "public"] = "private",
        page_size: int | None = None,
        search_tools: bool = False,
        limits: Mapping[str, float] | None = None,
        auth: Auth | None = None,
        rate_limit: RateLimit | None = None,
        audit: bool = False,
        max_workers: int = 128,
        **unknown: NoReturn,
    ) -> None:
        advice.check_options("Server", unknown, Server.__init__.__kwdefaults__ or (), advice.SERVER_OPTIONS)
        if max_workers < 1:
            raise ValueError("max_workers must be more than 0")
        access = {}
        if auth is not None or rate_limit is not None:
            from ferrule._model.auth import access_to_wire

            access = access_to_wire(auth, rate_limit)
        self.name = name
        self._auth = auth
        self._table = HandlerTable(lifespan, Wrapped)
        creator = sys._getframe(1)
        self._table.masked_at = f"{creator.f_code.co_filename}:{creator.f_lineno}" if mask_errors else None
        self._shared = SharedRuntime(max_workers)
        config = given(
            name=name,
            version=version,
            title=title,
            description=description,
            website_url=website_url,
            icons=[camel_case(icon) for icon in icons or ()],
            instructions=instructions,
            extensions=plain(dict(extensions or {})),
            legacy_compat=legacy_compat,
            mask_errors=mask_errors,
            unknown_arguments=unknown_arguments,
            state_keys=[key if isinstance(key, str) else key.decode("latin-1") for key in listed(state_keys)],
            store=store,
            application=application_of(creator),
            cache_ttl=cache_ttl,
            cache_scope=cache_scope,
            page_size=page_size,
            search_tools=search_tools,
            limits=dict(limits or {}),
            audit=audit,
            **access,
        )
        self._core = _native.Server(config, self._table.for_threads)
        self._table.observe_refusals = functools.partial(self._core.add, "refusals", None)
        self._registry = Registry(self._core, self._table, self._shared)
        self._direct = DirectCalls(self._core, self._table, self._shared)
        if auth is not None and auth.verifier is not None:
            self._registry.add("verifier", None, verifier_handler(auth.verifier))
        if auth is not None and auth.login is not None and callable(auth.login.allow):
            self._registry.add("login rule", None, login_rule_handler(auth.login.allow))

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        advice.check_overrides(cls)

    if not TYPE_CHECKING:
        as_proxy, from_openapi, from_fastapi = (advice.MissingClassMethod() for _ in range(3))

        def __getattr__(self, name):
            raise advice.missing_attribute(self, name, advice.SERVER_ATTRIBUTES)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @property
    def dependency_overrides(self) -> dict[Callable[..., Any], Callable[..., Any]]:
        """For tests: what to call in place of a function that `Depends` names, here and in included servers."""
        return self._table.dependency_overrides

    @dependency_overrides.setter
    def dependency_overrides(self, overrides: dict[Callable[..., Any], Callable[..., Any]]) -> None:
        self._table.dependency_overrides = overrides

    @dependency_overrides.deleter
    def dependency_overrides(self) -> None:
        self._table.dependency_overrides = {}

    @overload
    def tool(self, function: F, /, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool(self, name: str | None = None, /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, first: Any = None, /, **options: Any) -> Any:
        """Decorates a function as a tool. Its type hints give the schemas, and its docstring the descriptions."""
        return _decorate(self.register_tool, first, options)

    @overload
    def prompt(self, function: F, /, **options: Unpack[PromptOptions]) -> F: ...
    @overload
    def prompt(self, name: str | None = None, /, **options: Unpack[PromptOptions]) -> Callable[[F], F]: ...
    def prompt(self, first: Any = None, /, **options: Any) -> Any:
        """Decorates a function as a prompt. It returns text, blocks, `Message`s or a `PromptResult`."""
        return _decorate(self.register_prompt, first, options)

    def resource(self, uri: str, **options: Unpack[ResourceOptions]) -> Callable[[F], F]:
        """Decorates a function as a resource, or as a template if the URI has `{variables}`."""
        if not isinstance(uri, str):
            raise TypeError('a resource needs a URI: @server.resource("notes://today")')
        return lambda function: self.register_resource(function, uri, **options)

    def method(
        self, name: str, *, scopes: Sequence[str] = (), tags: Collection[str] = (), extension: str | None = None
    ) -> Callable[[F], F]:
        """Decorates a function as a JSON-RPC method of your own. It takes the parameters by name.

        With `extension`, one of the server's `extensions`, the name may have a prefix of the protocol's.
        """
        return lambda function: self.register_method(function, name, scopes=scopes, tags=tags, extension=extension)

    def route(
        self, path: str, methods: Sequence[str] = ("GET",), *, public: bool = False, scopes: Sequence[str] = ()
    ) -> Callable[[F], F]:
        """Decorates a function that answers an HTTP path of your own, such as `/ready` or `/orders/{id}`.

        It takes an `HttpRequest`, and returns data, text, bytes, None or an `HttpResponse`. On a server with `auth`
        it needs a token, unless it is `public`.
        """
        if not isinstance(path, str):
            raise TypeError('a route needs a path: @server.route("/ready")')
        definition = {"path": path, "methods": listed(methods), "public": public, "scopes": listed(scopes)}

        def register(function: F) -> F:
            self._registry.add_route(function, definition)
            return function

        return register

    def visible(self, function: F, /) -> F:
        """Decorates `rule(entry, ctx)`, which says at each request whether its caller may know of an `Entry`.

        What any rule hides is unknown to that caller: in lists, calls, completion and updates.
        """
        self._registry.add_rule(function)
        return function

    @overload
    def completion(self, function: F, /) -> F: ...
    @overload
    def completion(self, /) -> Callable[[F], F]: ...
    def completion(self, function: Any = None, /) -> Any:
        """Decorates the function that suggests values for the arguments of prompts and templates.

        It takes any of `ref`, `argument` and `context`, as the protocol writes them, and returns strings.
        """
        return _decorate(self.register_completion, function, {})

    def register_tool(self, function: F, /, **options: Unpack[ToolOptions]) -> F:
        """Offers any callable as a tool."""
        self._registry.add_tool(function, options)
        return function

    def register_resource(self, function: F, /, uri: str, **options: Unpack[ResourceOptions]) -> F:
        """Offers any callable as a resource or a template."""
        self._registry.add_resource(function, uri, options)
        return function

    def register_prompt(self, function: F, /, **options: Unpack[PromptOptions]) -> F:
        """Offers any callable as a prompt."""
        self._registry.add_prompt(function, options)
        return function

    def register_method(
        self,
        function: F,
        /,
        name: str,
        *,
        scopes: Sequence[str] = (),
        tags: Collection[str] = (),
        extension: str | None = None,
    ) -> F:
        """Serves any callable as a JSON-RPC method."""
        self._registry.add_method(function, name, scopes, tags, extension)
        return function

    def register_completion(self, function: F, /) -> F:
        """Makes any callable the source of completions."""
        self._registry.add_completion(function)
        return function

    def add_skills(self, folder: str | os.PathLike[str]) -> None:
        """Offers the skills in a folder: each folder in it, at any depth, that has a `SKILL.md`.

        The files are read now. Hidden files are left out, and so are links that lead out of the folder.
        """
        try:
            self._core.add_skills(os.path.expanduser(folder))
        finally:
            self._registry.drain_notices()

    def remove_tool(self, name: str) -> bool:
        """Withdraws a tool; calls in flight go on. False if there was none."""
        return self._registry.remove("tool", name)

    def remove_resource(self, uri: str) -> bool:
        """Withdraws a resource or a template. False if there was none."""
        return self._registry.remove("resource", uri)

    def remove_prompt(self, name: str) -> bool:
        """Withdraws a prompt. False if there was none."""
        return self._registry.remove("prompt", name)

    def remove_method(self, name: str) -> bool:
        """Withdraws a method. False if there was none."""
        return self._registry.remove("method", name)

    def find_tool(self, name: str) -> Definition | None:
        """A tool as clients see it, or None."""
        return self._core.find("tool", name)

    def list_tools(self) -> ReadyList[Definition]:
        """The tools as clients see them."""
        return ReadyList(self._core.definitions("tool"))

    def list_resources(self) -> ReadyList[Definition]:
        """The resources as clients see them."""
        return ReadyList(self._core.definitions("resource"))

    def list_resource_templates(self) -> ReadyList[Definition]:
        """The templates as clients see them."""
        return ReadyList(self._core.definitions("template"))

    def list_prompts(self) -> ReadyList[Definition]:
        """The prompts as clients see them."""
        return ReadyList(self._core.definitions("prompt"))

    def metrics(self) -> str:
        """The metrics of all calls and limits, in Prometheus's text format."""
        return self._core.metrics()

    def notify_resource_updated(self, uri: str) -> None:
        """Tells the clients that watch `uri` that it has changed. Call it from any thread."""
        self._core.notify_resource_updated(str(uri))

    @overload
    def handle(self, message: str, *, principal: Principal | None = None) -> str | None: ...
    @overload
    def handle(self, message: bytes, *, principal: Principal | None = None) -> bytes | None: ...
    @overload
    def handle(self, message: dict[str, Any] | list[Any], *, principal: Principal | None = None) -> Any: ...
    def handle(self, message: Any, *, principal: Principal | None = None) -> Any:
        """Serves one JSON-RPC message, and gives the response in the same form, or None if it has none.

        The first message starts the server and its lifespan; `close` ends them. A server with `auth` needs the
        `principal` whose credentials you have checked.
        """
        return self._direct.handle(self, message, principal)

    async def handle_async(self, message: Any, *, principal: Principal | None = None) -> Any:
        """Like `handle`. Async handlers run on the caller's loop."""
        return await self._direct.handle_async(self, message, principal)

    def call_tool(
        self, name: str, arguments: dict[str, Any] | None = None, *, principal: Principal | None = None
    ) -> ToolResult:
        """Calls a tool as a client would. Await it in async code.

        Without `principal`, a handler calls on behalf of its own caller, and other code may use every tool.
        """
        return self._direct.request(
            self, "tools/call", {"name": name, "arguments": arguments}, ToolResult.from_wire, principal
        )

    def read_resource(self, uri: str, *, principal: Principal | None = None) -> ResourceResult:
        """Reads a resource as a client would. Await it in async code."""
        return self._direct.request(self, "resources/read", {"uri": str(uri)}, ResourceResult.from_wire, principal)

    def get_prompt(
        self, name: str, arguments: dict[str, Any] | None = None, *, principal: Principal | None = None
    ) -> PromptResult:
        """Gets a prompt as a client would. Await it in async code."""
        return self._direct.request(
            self, "prompts/get", {"name": name, "arguments": arguments}, PromptResult.from_wire, principal
        )

    def close(self) -> None:
        """Ends what `handle` or `call_tool` started. The server can be used again afterwards."""
        self._direct.close()

    def run(
        self,
        transport: Transport = "stdio",
        *,
        stdin: Stream = None,
        stdout: Stream = None,
        **options: Unpack[HttpOptions],
    ) -> None:
        """Serves until the input ends, or Ctrl-C or SIGTERM comes. The lifespan and async handlers run on this thread.

        On stdio, whatever else the process prints goes to standard error from now on. Streams that are given
        in place of the standard ones are left open. On the main thread, it raises `SystemExit(1)` if the stop cut
        a call short.

        "sse" is "http" at `/sse`, where it also serves the HTTP+SSE transport of 2024.
        """
        refuse_running_loop()
        with prepared(self._core, transport, stdin, stdout, options) as start:
            run_until_stopped(start, self._service())

    async def run_async(
        self,
        transport: Transport = "stdio",
        *,
        stdin: Stream = None,
        stdout: Stream = None,
        **options: Unpack[HttpOptions],
    ) -> None:
        """Like `run`, on the running loop. Cancelling it stops the server.

        A signal that the program does not handle itself first stops the server, and then takes its usual effect.
        """
        with prepared(self._core, transport, stdin, stdout, options) as start:
            await run_on_loop(start, self._service())

    def start_http(self, **options: Unpack[HttpOptions]) -> HttpServer:
        """Serves HTTP in the background. With `async with`, async handlers run on the running loop."""
        return HttpServer(self._service(), options)

    def mount(
        self, app: Any, path: str = "/mcp", *, allow_unauthenticated: bool = False, **options: Unpack[MountSettings]
    ) -> None:
        """Serves at exactly `path` of a FastAPI or Starlette application, and starts and stops with it."""
        if isinstance(app, Server):
            raise TypeError("mount() takes a web application; for another Server write include(other, prefix=...)")
        if getattr(getattr(app, "router", None), "dependencies", None) and not (
            self._auth is not None or allow_unauthenticated
        ):
            raise ValueError(
                "the application's dependencies= would not protect the MCP endpoint; "
                "give the server auth=, or pass allow_unauthenticated=True if it needs none"
            )
        self.asgi_app(path, **options).mount(app)

    def asgi_app(
        self, path: str = "/mcp", *, fallback: Application | None = None, **options: Unpack[MountSettings]
    ) -> AsgiApp:
        """An ASGI application that serves at `path`, and passes all else to `fallback`, such as Django's.

        When the host stops, streams end at once, and calls in flight get `shutdown_grace` seconds, by default 3.
        """
        from ferrule._web.asgi import AsgiApp

        return AsgiApp(self._service(), path, fallback, **options)

    def wsgi_app(
        self,
        path: str = "/mcp",
        *,
        fallback: WsgiApplication | None = None,
        max_streams: int | None = None,
        **options: Unpack[MountSettings],
    ) -> WsgiApp:
        """A WSGI application that serves at `path`, and passes all else to `fallback`, such as Flask's or Django's.

        A stream that waits for changes takes a thread, so each process allows only `max_streams` of them. By default
        that is under half of the host's threads, or none if their number cannot be known.
        """
        from ferrule._web.wsgi import WsgiApp

        return WsgiApp(self._service(), path, fallback, max_streams=max_streams, **options)

    def middleware(self, function: M, /) -> M:
        """Decorates `around(call, next)`, async or not, to run around every handler, the first outermost."""
        if not callable(function):
            raise TypeError("middleware is a function that takes (call, next)")
        is_async = any(inspect.iscoroutinefunction(form) for form in (function, type(function).__call__))
        self._table.middleware.append((function, is_async))
        self._table.wrap_calls()
        return function

    def include(self, other: Server, /, prefix: str = "") -> None:
        """Offers all that `other` offers, now and later. With a prefix, its tool or prompt `x` is `prefix_x`.

        Its lifespan runs inside this server's, and its middleware inside this server's middleware.
        """
        self._refuse_late_inclusion()
        self._core.include(other._core, prefix)
        INCLUDERS[self._core.id] = self._table
        other._table.wrap_calls()
        self._table.included.append(other._service())

    def proxy(self, target: ProxyTarget, /, **options: Unpack[ProxyOptions]) -> None:
        """Offers what another server offers: a URL, or a command line as a list.

        That server is started or reached once this one is served, and again whenever it has gone.

        Args:
            prefix: With a prefix, its tool or prompt `x` is offered as `prefix_x`.
            only: Offers only these of its names and URIs, with `*` for any text.
            exclude: Does not offer these.
            rename: New names for its tools and prompts. The prefix comes before them.
            scopes: The scopes that a caller needs.
            tags: The tags that `visible` sees.
            mode: Which era to speak to it, as for `Client`.
            headers: HTTP headers for every request to it. No header of a caller's is passed on.
            token: Its bearer token.
            oauth: How to sign in to it. By default with the login that `ferrule login` saved.
            env: Variables for a child process, besides those of this one.
            cwd: Where a child process runs.
            timeout: Seconds that a call may take. By default for as long as its caller waits.
            shared: Whether all principals use one process or session. By default each has its own.
            pass_roots: Whether a server from before 2026-07-28 may ask for the caller's roots.
            name: What messages call it.
        """
        from ferrule._server.proxy import add_proxy

        self._registry.expect_core_handlers()
        add_proxy(self._core, target, options)

    def include_openapi(self, description: Description, /, **options: Unpack[OpenApiOptions]) -> None:
        """Offers each operation of an OpenAPI description as a tool that calls the API.

        An operation that cannot be a tool is logged and left out. One must pass each filter that is given.

        Args:
            description: A path, a URL or a dict. It is read now.
            base_url: Where the API is, in place of the description's `servers`.
            headers: Sent with every request, and never shown to the model.
            only: The operation ids or tool names to offer, in which `*` and `?` are wildcards.
            exclude: Those to leave out.
            tags: Offers only the operations that have one of these tags.
            methods: Offers only the operations with one of these HTTP methods.
            prefix: With a prefix, the tool `x` is `prefix_x`.
            scopes: The scopes that an HTTP caller needs.
            timeout: The seconds that a call may take. 60 by default.
        """
        from ferrule._server.openapi import OpenApiOptions, description_to_wire, options_to_wire

        settings = options_to_wire("include_openapi", options, OpenApiOptions)
        self._registry.expect_core_handlers()
        try:
            _native.include_openapi(self._core, description_to_wire(description), settings)
        finally:
            self._registry.drain_notices()

    def include_routes(
        self, app: Any, /, *, header_arguments: Collection[str] = (), **options: Unpack[RouteOptions]
    ) -> None:
        """Offers the routes that a FastAPI application has now. A call goes through its middleware and dependencies.

        Routes that change data are offered only if `only` or `methods` names them. The application gets the caller's
        own headers, except those in `header_arguments`, which the model sets. The rest is as for `include_openapi`.
        """
        from ferrule._server.included_routes import include_routes
        from ferrule._server.openapi import RouteOptions, options_to_wire

        self._refuse_late_inclusion()
        settings = options_to_wire("include_routes", options, RouteOptions)
        application = include_routes(self._core, self._registry, app, settings, listed(header_arguments))
        self._table.starters.append(application.start)

    def _refuse_late_inclusion(self) -> None:
        if (runtime := self._shared.latest) is not None and runtime.is_running:
            raise RuntimeError("include before serving starts, or in the lifespan, so that the other's lifespan runs")

    def _service(self) -> Service:
        return Service(self, self.name, self._core, self._auth, self._table, self._shared, self._direct)


def _decorate(register: Callable[..., Any], first: Any, options: dict[str, Any]) -> Any:
    """Serves `@decorator`, `@decorator()` and `@decorator("name")` alike."""
    if callable(first):
        return register(first, **options)
    return lambda function: register(function, **given(name=first), **options)
