"""The half of `Server` that registers and lists what it offers."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, overload

from ferrule import _native
from ferrule._runtime.shared import Lessor
from ferrule._runtime.table import Table
from ferrule._server.handler import Handler, TaskHandler
from ferrule._server.signature import Signature
from ferrule._util.awaitable import ReadyList
from ferrule._util.json import camel_case, given, plain

if TYPE_CHECKING:
    from typing_extensions import Unpack

F = TypeVar("F", bound=Callable[..., Any])
Definition = dict[str, Any]


class PromptOptions(TypedDict, total=False):
    name: str | None
    title: str | None
    description: str | None
    icons: Sequence[Any] | None
    meta: dict[str, Any] | None
    scopes: Sequence[str] | None


class ToolOptions(PromptOptions, total=False):
    annotations: Any
    input_schema: dict[str, Any] | None
    output_schema: dict[str, Any] | Literal[False] | None
    timeout: float | None
    task: bool | Literal["required", "after_input"]


class ResourceOptions(PromptOptions, total=False):
    mime_type: str | None
    annotations: Any
    size: int | None
    cache_ttl: float | None
    cache_scope: Literal["private", "public"] | None


def _definition(signature: Signature, options: Any, known: Any) -> Definition:
    """The options that were given, under the names that the core has for them."""
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"unknown option {min(unknown)!r}; the options are {', '.join(known.__annotations__)}")
    definition = given(name=signature.name, description=signature.description) | given(**options)
    if "annotations" in definition:
        definition["annotations"] = camel_case(definition["annotations"])
    if "icons" in definition:
        definition["icons"] = [camel_case(icon) for icon in definition["icons"]]
    if "meta" in definition:
        definition["_meta"] = plain(definition.pop("meta"))
    return camel_case(definition) or {}


def _named_definition(signature: Signature, options: Any, known: Any) -> Definition:
    definition = _definition(signature, options, known)
    if definition["name"] == "<lambda>":
        raise ValueError("a lambda needs name=")
    return definition


class Registry:
    _core: _native.Server
    _table: Table
    _lessor: Lessor

    @functools.cached_property
    def dependency_overrides(self) -> dict[Callable[..., Any], Callable[..., Any]]:
        """For tests: what to call in place of a function that `Depends` names, here and in included servers."""
        return {}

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

    def method(self, name: str, *, scopes: Sequence[str] = ()) -> Callable[[F], F]:
        """Decorates a function as a JSON-RPC method of your own. It takes the parameters by name."""
        return lambda function: self.register_method(function, name, scopes=scopes)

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
        signature = Signature(function)
        definition = _named_definition(signature, options, ToolOptions)
        if "inputSchema" in definition:
            read = signature.unchecked_arguments()
        else:
            definition["inputSchema"], read = signature.arguments()
            definition["generatedInput"] = True
        if definition.get("outputSchema") is False:
            del definition["outputSchema"]
        elif "outputSchema" not in definition:
            definition |= {"outputSchema": signature.output_schema(), "generatedOutput": True}
        signature.keep_to_declared_fields()
        kind = TaskHandler if definition.get("task") and not signature.is_async else Handler
        self._add("tool", definition, kind(function, signature, read))
        return function

    def register_resource(self, function: F, /, uri: str, **options: Unpack[ResourceOptions]) -> F:
        """Offers any callable as a resource or a template."""
        signature = Signature(function)
        definition = _definition(signature, options, ResourceOptions)
        if definition["name"] == "<lambda>":
            del definition["name"]
        definition["argumentSchema"], read = signature.arguments()
        signature.keep_to_declared_fields()
        self._add("resource", {**definition, "uri": uri}, Handler(function, signature, read))
        return function

    def register_prompt(self, function: F, /, **options: Unpack[PromptOptions]) -> F:
        """Offers any callable as a prompt."""
        signature = Signature(function)
        definition = _named_definition(signature, options, PromptOptions)
        definition["argumentSchema"], read = signature.arguments()
        self._add("prompt", definition, Handler(function, signature, read))
        return function

    def register_method(self, function: F, /, name: str, *, scopes: Sequence[str] = ()) -> F:
        """Serves any callable as a JSON-RPC method."""
        signature = Signature(function)
        schema, read = signature.arguments()
        definition = {"name": name, "argumentSchema": schema, "scopes": plain(scopes)}
        signature.keep_to_declared_fields()
        self._add("method", definition, Handler(function, signature, read))
        return function

    def register_completion(self, function: F, /) -> F:
        """Makes any callable the source of completions."""
        signature = Signature(function)
        self._add("completion", None, Handler(function, signature, signature.completion_arguments()))
        return function

    def remove_tool(self, name: str) -> bool:
        """Withdraws a tool; calls in flight go on. False if there was none."""
        return self._remove("tool", name)

    def remove_resource(self, uri: str) -> bool:
        """Withdraws a resource or a template. False if there was none."""
        return self._remove("resource", uri)

    def remove_prompt(self, name: str) -> bool:
        """Withdraws a prompt. False if there was none."""
        return self._remove("prompt", name)

    def remove_method(self, name: str) -> bool:
        """Withdraws a method. False if there was none."""
        return self._remove("method", name)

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

    def notify_resource_updated(self, uri: str) -> None:
        """Tells the clients that watch `uri` that it has changed. Call it from any thread."""
        self._core.notify_resource_updated(str(uri))

    def _add(self, kind: str, definition: object, handler: Handler) -> None:
        try:
            self._core.add(kind, definition, *self._enrol(handler))
        finally:
            self._tidy()

    def _enrol(self, handler: Handler) -> tuple[_native.Mailbox, int]:
        """Makes a handler ready for calls, and gives the address to pass to the core."""
        if handler.injector is not None:
            handler.injector.server = weakref.ref(self)
        address = self._table.add(handler)
        host = self._lessor.host
        if handler.is_async and host is not None and host.started.done() and not host.is_stopping:
            host.ensure_loop()
        return address

    def _remove(self, kind: str, key: str) -> bool:
        try:
            return self._core.remove(kind, key)
        finally:
            self._tidy()

    def _tidy(self) -> None:
        self._table.tidy(self._table.for_threads)
        if self._lessor.host is None or self._lessor.host.stopped.done():
            self._table.tidy(self._table.for_loop)


def _decorate(register: Callable[..., Any], first: Any, options: dict[str, Any]) -> Any:
    """Serves `@decorator`, `@decorator()` and `@decorator("name")` alike."""
    if callable(first):
        return register(first, **options)
    return lambda function: register(function, **given(name=first), **options)
