"""The tree of a model's modules, with a mark on the way to each finding."""

from dataclasses import dataclass

from rich.style import Style
from rich.text import Text
from textual.actions import SkipAction
from textual.app import ComposeResult
from textual.message import Message
from textual.widgets import Input, Tree
from textual.widgets.tree import TreeNode

from ...engine.errors import printable
from ...engine.results.run import Run
from .. import keys
from ..charts.gauges import Gauges
from ..state.outline import Module, Outline
from ..state.session import Session
from ..state.view import following
from ..themes import style_of
from ..widgets.fields import TextInput
from ..widgets.text import Drawing
from .findings import MARKS
from .pane import Notice, Pane


@dataclass
class ModuleChosen(Message):
    module: Module


class ModuleTree(Tree[Module], can_focus=False):
    """A module's children are added when it is first opened."""

    ICON_NODE, ICON_NODE_EXPANDED = "▸ ", "▾ "

    def __init__(self, session: Session, root: Module) -> None:
        super().__init__(Text(), root)
        self._node_of, self.gauges = {root: self.root}, Gauges(session.series()[0].run)
        self.guide_depth, self.auto_expand = 2, False

    def render_label(self, node: TreeNode[Module], base_style: Style, style: Style) -> Text:
        icon, module = super().render_label(node, base_style, style), node.data
        assert module
        name = [(printable(module.label), "")]
        if severity := module.severity:
            name.append(
                (f" {MARKS[severity]}", f"{severity} bold" if module.findings else severity)
            )
        indent, width = self.guide_depth * len(module.lineage()), self.size.width - 1
        (label, _), *rest = self.gauges.row(
            name, printable(module.kind), module.last_layer, indent, width
        )
        return Text.assemble(
            icon if module.children else "  ",
            (label, style),
            *((text, style_of(names, self.app.theme)) for text, names in rest),
        )

    def regauge(self, run: Run) -> None:
        self.gauges = Gauges(run)
        for node in self._node_of.values():
            node.refresh()

    def open(self, module: Module) -> None:
        node = self._node_of[module]
        for child in module.children if not node.children else ():
            self._node_of[child] = node.add(Text(), child, allow_expand=bool(child.children))
        if not node.is_expanded:
            node.expand()

    def reveal(self, module: Module) -> None:
        for holder in module.lineage()[:-1]:
            self.open(holder)
        self.get_node_at_line(0)  # it numbers the lines, which moving the cursor relies on
        self.cursor_line = self._node_of[module].line
        self.call_after_refresh(self.on_resize)

    def on_resize(self) -> None:
        """A cursor that is out of view comes to the middle, among its neighbours."""
        if not 0 < self.cursor_line - self.scroll_y < self.size.height - 1:
            self.scroll_to(y=self.cursor_line - self.size.height // 2, animate=False)

    def on_tree_node_expanded(self, event: Tree.NodeExpanded[Module]) -> None:
        if event.node.data and event.node.is_expanded:
            self.open(event.node.data)


class ModulesPane(Pane):
    SCOPE = "modules"
    BINDINGS = keys.bindings(SCOPE)

    def __init__(self, session: Session, number: int, outline: Outline) -> None:
        super().__init__(session, number, "Layers")
        self._outline = outline
        self._tree, self._search = ModuleTree(session, outline.root), TextInput()
        self._matches: list[Module] = []
        self._revealed: Module | None = None
        self.module = outline.root
        """The selected one, which the screen sets."""
        self.run = self._gauged = session.series()[0].run

    def compose(self) -> ComposeResult:
        self._search.placeholder = "part of a name"
        yield self._search
        yield Drawing(lambda width, height: [self._tree.gauges.heading(width - 1)])
        yield self._tree

    def show(self) -> None:
        hint = "  / search"
        if self._search.display and self._search.value.strip():
            at = self._matches.index(self.module) + 1 if self.module in self._matches else 0
            hint = f"  {at} of {len(self._matches)}" if self._matches else "  no match"
        self.entitle([*self.title(), (hint, "dim")])
        if self._gauged is not self.run:
            self._gauged = self.run
            self._tree.regauge(self.run)
        if self._revealed is not self.module:
            self._revealed = self.module
            self._tree.open(self._outline.root)
            if self.module is self._outline.root:  # the summary comes with the blocks in view
                for holder in self._outline.bulk.lineage():
                    self._tree.open(holder)
            self._tree.reveal(self.module)

    def walk(self, by: int) -> None:
        """To the next line of the tree, or while searching, to the next match."""
        if self._search.has_focus and self._matches:
            self.post_message(ModuleChosen(following(self._matches, self.module, by)))
            return
        self.show()
        if node := self._tree.get_node_at_line(max(0, self._tree.cursor_line + by)):
            self.post_message(ModuleChosen(node.data or self.module))

    def on_tree_node_selected(self, event: Tree.NodeSelected[Module]) -> None:
        """A click."""
        self.post_message(ModuleChosen(event.node.data or self.module))
        event.node.expand()

    def action_fold(self) -> None:
        """On a module that holds none, the screen takes the key."""
        self.show()
        if not (self.module.children and self._tree.cursor_node):
            raise SkipAction
        self._tree.cursor_node.toggle()

    def search(self) -> None:
        self._search.display, self._search.value = True, ""
        self.screen.set_focus(self._search)

    def on_input_changed(self, event: Input.Changed) -> None:
        self._matches = self._outline.matching(event.value) if event.value.strip() else []
        if self._matches:
            self.post_message(ModuleChosen(self._matches[0]))
        self.show()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value.strip() and not self._matches:
            self.post_message(Notice(f"No module or parameter is named like {event.value}."))
        self.action_end_search()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "end_search" or self._search.display

    def action_end_search(self) -> None:
        self.screen.set_focus(self)
        self._search.display = False
        self.show()
