"""Finding plugins. One that fails to load is listed with its reason and stops nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import Any

import pluggy

from ctsdk import hooks
from ctsdk.errors import CtsdkError, suggest
from ctsdk.interfaces.plugin import Plugin

KINDS = ("projector", "reconstructor", "selector", "tokenizer", "generator")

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
        # Pluggy's own loader stops at the first import that fails. Built-ins go first, to keep their names.
        entries = entry_points(group="ctsdk")
        for entry in sorted(entries, key=lambda e: (getattr(e.dist, "name", "") != "ctsdk", e.name)):
            try:
                self._manager.register(entry.load(), entry.value)
                self._manager.check_pending()
            except (Exception, SystemExit) as error:
                if self._manager.has_plugin(entry.value):
                    self._manager.unregister(name=entry.value)
                self._fail("package", entry.name, error)

    def _fail(self, kind: str, name: str, error: BaseException) -> None:
        self.failures.append(PluginInfo(kind, name, False, f"{type(error).__name__}: {error}"))

    def classes(self, kind: str) -> dict[str, type[Plugin]]:
        if kind not in KINDS:
            raise CtsdkError(f"There is no kind of plugin '{kind}'. The kinds are {', '.join(KINDS)}.")
        if kind not in self._classes:
            found: dict[str, type[Plugin]] = {}
            for hook in getattr(self._manager.hook, f"ctsdk_{kind}s").get_hookimpls():
                try:
                    for plugin in hook.function():
                        if not issubclass(plugin, Plugin) or plugin.kind != kind:
                            raise TypeError(f"{plugin.__name__} does not derive from ctsdk.{kind.title()}")
                        if found.setdefault(plugin.name, plugin) is not plugin:
                            raise ValueError(f"the name '{plugin.name}' is taken by another {kind}")
                except (Exception, SystemExit) as error:
                    self._fail(kind, hook.plugin_name, error)
            self._classes[kind] = found
        return self._classes[kind]


@cache
def registry() -> Registry:
    return Registry()


def why_unavailable(plugin: type[Plugin]) -> str | None:
    try:
        return plugin.unavailable()
    except Exception as error:
        return f"{type(error).__name__}: {error}"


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
    return plugin


def create_plugin(kind: str, name: str, options: Settings = None) -> Any:
    """A plugin by name, set up with those of `options` that are keyed "NAME.KEY"."""
    plugin = plugin_class(kind, name)
    prefix = f"{plugin.name}."
    own = {key.removeprefix(prefix): value for key, value in (options or {}).items() if key.startswith(prefix)}
    return plugin(**own)


def check_settings(options: Settings, *used: Plugin) -> None:
    """Refuse an option for a plugin that the job does not use, as it would silently do nothing."""
    names = [plugin.name for plugin in used]
    for key in options or {}:
        name, dot, _ = key.partition(".")
        if not dot or name not in names:
            raise CtsdkError(
                f"--set {key}: write PLUGIN.KEY=VALUE for a plugin that this job uses: {', '.join(names)}."
            )


def plugins() -> list[PluginInfo]:
    """Each plugin, its options, and why it is unavailable if it is."""
    listed = []
    for kind in KINDS:
        for name, plugin in sorted(registry().classes(kind).items()):
            reason = why_unavailable(plugin)
            options = {
                key: {"default": None if spec.is_required() else spec.default, "help": spec.description or ""}
                for key, spec in plugin.options_type().model_fields.items()
            }
            summary = (plugin.__doc__ or "").strip().partition("\n")[0]
            listed.append(PluginInfo(kind, name, reason is None, reason, summary, options))
    return listed + registry().failures
