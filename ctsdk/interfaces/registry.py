"""Finding plugins. One that fails to load is listed with its reason and stops nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from inspect import isabstract
from typing import Any

import pluggy
from pydantic.fields import FieldInfo

from ctsdk._base.errors import CtsdkError, suggest, warn
from ctsdk.interfaces import hooks
from ctsdk.interfaces.plugin import Options, Plugin

KINDS = ("projector", "reconstructor", "selector", "inspector", "tokenizer", "generator", "format")
HOOKS = [f"ctsdk_{kind}s" for kind in KINDS]

# Options for several plugins at once, keyed "PLUGIN.KEY" as on the command line.
Settings = Mapping[str, Any] | None


@dataclass(frozen=True)
class PluginInfo:
    """A plugin, or a package that failed to load (its kind is then 'package' if no hook was reached)."""

    kind: str
    name: str
    available: bool
    reason: str | None = None
    summary: str = ""
    options: dict[str, dict[str, Any]] = field(default_factory=dict)


class Registry:
    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("ctsdk")
        self._manager.add_hookspecs(hooks)
        self._classes: dict[str, dict[str, type[Plugin]]] = {}
        self.failures: list[PluginInfo] = []
        self.clashes: dict[tuple[str, str], str] = {}  # by kind and name
        # Pluggy's own loader stops at the first import that fails. Built-ins go first, to keep their names.
        entries = entry_points(group="ctsdk")
        for entry in sorted(entries, key=lambda e: (getattr(e.dist, "name", "") != "ctsdk", e.name)):
            try:
                module = entry.load()
                self._check_hooks(module)
                self._manager.register(module, entry.value)
            except (Exception, SystemExit) as error:
                if self._manager.has_plugin(entry.value):
                    self._manager.unregister(name=entry.value)
                self._fail("package", entry.name, error)

    def _check_hooks(self, module: Any) -> None:
        """Pluggy passes over a hook that is misspelt or not marked, and its plugins would just be missing."""
        marked = [name for name in dir(module) if self._manager.parse_hookimpl_opts(module, name) is not None]
        for name in set(marked).difference(HOOKS):
            raise CtsdkError(f"There is no hook '{name}'.{suggest(name, HOOKS)} The hooks: {', '.join(HOOKS)}")
        for name in set(HOOKS).intersection(dir(module)).difference(marked):
            raise CtsdkError(f"Its hook {name} lacks the decorator @ctsdk.hookimpl")
        if not marked:
            raise CtsdkError(f"It has no hook. Mark one of these with @ctsdk.hookimpl: {', '.join(HOOKS)}")

    def _fail(self, kind: str, name: str, error: BaseException) -> None:
        self.failures.append(PluginInfo(kind, name, False, _cause(error)))

    def classes(self, kind: str) -> dict[str, type[Plugin]]:
        if kind not in KINDS:
            raise CtsdkError(f"There is no kind of plugin '{kind}'. The kinds are {', '.join(KINDS)}.")
        if kind not in self._classes:
            found: dict[str, type[Plugin]] = {}
            for hook in getattr(self._manager.hook, f"ctsdk_{kind}s").get_hookimpls():
                try:
                    offered = list(hook.function())
                except (Exception, SystemExit) as error:
                    self._fail(kind, hook.plugin_name, error)
                    continue
                for plugin in offered:
                    try:
                        self._add(found, plugin, kind)
                    except Exception as error:
                        self._fail(kind, hook.plugin_name, error)
            self._classes[kind] = found
        return self._classes[kind]

    def _add(self, found: dict[str, type[Plugin]], plugin: Any, kind: str) -> None:
        if not isinstance(plugin, type) or not issubclass(plugin, Plugin) or getattr(plugin, "kind", None) != kind:
            raise CtsdkError(f"{getattr(plugin, '__name__', plugin)} is no class derived from ctsdk.{kind.title()}")
        name = getattr(plugin, "name", None)
        if not isinstance(name, str) or not name or "." in name:
            raise CtsdkError(f"{plugin.__name__} needs a `name` without dots")
        if isabstract(plugin):
            raise CtsdkError(f"The {kind} '{name}' lacks the method {', '.join(sorted(plugin.__abstractmethods__))}")
        if not issubclass(plugin.options_type(), Options):
            raise CtsdkError(f"The options of the {kind} '{name}' must derive from ctsdk.Options")
        if (first := found.setdefault(name, plugin)) is not plugin:
            clash = f"The name '{name}' of the {kind} in {plugin.__module__} is taken by the one in {first.__module__}"
            self.clashes[kind, name] = clash
            raise CtsdkError(clash)


def _cause(error: BaseException) -> str:
    return str(error) if isinstance(error, CtsdkError) else f"{type(error).__name__}: {error}"


@cache
def registry() -> Registry:
    return Registry()


def why_unavailable(plugin: type[Plugin]) -> str | None:
    try:
        return plugin.unavailable()
    except (Exception, SystemExit) as error:
        return _cause(error)


def plugin_class(kind: str, name: str) -> Any:
    """The class of a plugin that can run here."""
    classes = registry().classes(kind)
    plugin = classes.get(name) or classes.get(name.lower())
    if plugin is None:
        failed = "".join(
            f" {failure.name} failed to load: {failure.reason}."
            for failure in registry().failures
            if failure.kind in (kind, "package")
        )
        known = ", ".join(sorted(classes)) or "none"
        raise CtsdkError(f"There is no {kind} '{name}'.{suggest(name, classes)} Installed: {known}.{failed}")
    if reason := why_unavailable(plugin):
        raise CtsdkError(f"The {kind} '{name}' cannot run here: {reason}")
    if clash := registry().clashes.get((kind, plugin.name)):
        warn(f"{clash}, which is used. Rename or uninstall one of them.")
    return plugin


def create_plugin(kind: str, name: str | Plugin, options: Settings = None) -> Any:
    """Set up a plugin with its options.

    Args:
        kind: Such as "reconstructor" or "selector".
        name: The name of an installed plugin, or a plugin object. An object is never changed: options make a copy.
        options: Of these, it takes those that are keyed "NAME.KEY" with its own name.

    Returns:
        The plugin: a `Reconstructor` for the kind "reconstructor", and so on.

    >>> ctsdk.create_plugin("reconstructor", "art", {"art.iterations": 5}).options.iterations
    5
    """
    plugin = plugin_class(kind, name) if isinstance(name, str) else name
    if getattr(plugin, "kind", None) != kind or not hasattr(plugin, "name"):
        raise CtsdkError(f"A {kind} is an installed one's name, or a ctsdk.{kind.title()} with a name, not {name!r}.")
    prefix = f"{plugin.name}."
    own = {key.removeprefix(prefix): value for key, value in (options or {}).items() if key.startswith(prefix)}
    return plugin(**own) if isinstance(plugin, type) else plugin.changed(**own)


def check_settings(options: Settings, *used: Plugin) -> None:
    """Refuse an option for a plugin that the job does not use, as it would silently do nothing."""
    names = [plugin.name for plugin in used]
    for key in options or {}:
        name, dot, _ = key.partition(".")
        if not dot or name not in names:
            raise CtsdkError(
                f"`options` {key}: write its key as PLUGIN.KEY, for a plugin that this job uses: {', '.join(names)}."
            )


def _describe(option: FieldInfo) -> dict[str, Any]:
    default = None if option.is_required() else option.get_default(call_default_factory=True)
    return {"default": default, "required": option.is_required(), "help": option.description or ""}


def plugins() -> list[PluginInfo]:
    """List the installed plugins, and the packages that failed to load.

    Returns:
        For each its `kind`, `name`, `summary` and `options`, whether it is `available`, and if not the `reason`.

    >>> "fdk" in [plugin.name for plugin in ctsdk.plugins() if plugin.kind == "reconstructor"]
    True
    """
    listed = []
    for kind in KINDS:
        for name, plugin in sorted(registry().classes(kind).items()):
            reason = why_unavailable(plugin)
            options = {key: _describe(spec) for key, spec in plugin.options_type().model_fields.items()}
            summary = (plugin.__doc__ or "").strip().partition("\n")[0]
            listed.append(PluginInfo(kind, name, reason is None, reason, summary, options))
    return listed + registry().failures
