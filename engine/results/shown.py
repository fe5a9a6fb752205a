"""What lets a result show itself. It is the one place where results reach for their views."""

from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..views.picture import Picture


class Shown:
    command: ClassVar[str]

    def _repr_html_(self) -> str:
        from ..views.notebook import html_of

        return html_of(self)


class Charted(Shown):
    def picture(self) -> "Picture":
        from ..views.charts import PICTURES

        return PICTURES[self.command](self)

    def figure(self) -> "Figure":
        """The chart of `--figure`, to change or to save."""
        return self.picture().figure()
