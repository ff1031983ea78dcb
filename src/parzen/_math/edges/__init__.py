"""Making a mixture right at bounds and round periods."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from parzen._math.density.mixture import Mixture
from parzen._math.edges.images import images_of
from parzen._math.edges.lattice import can_model, modelled
from parzen._math.edges.leave_out import logs_without_own
from parzen._math.edges.shapes import edges_of
from parzen._math.edges.zones import Zone, zones_of
from parzen._math.sample import Floats


@dataclass(frozen=True)
class Edges:
    """How to treat the bounds of a mixture of the data alone. Periods always wrap.

    Attributes
    ----------
    boundary : "reflect" for mirror images of equal weight; "auto" for a model of each edge or, where that cannot be
        used, images weighted to continue the slope; "given" where the components already reach past the bounds
    adjust : the factor on an automatic bandwidth, else None. Unless it asks for more detail, the data may be smoothed
        by more than the bandwidth where a model fits.
    """

    bare: Mixture
    boundary: str
    adjust: float | None = None

    @property
    def _columns(self) -> list[int]:
        continuous = [j for j in self.bare.bounded if j not in self.bare.discrete]
        return [j for j in continuous if self.boundary != "given" or self.bare.domains[j].periodic]

    @property
    def _is_modelled(self) -> bool:
        return self.boundary == "auto" and bool(self._columns) and can_model(self.bare)

    def _modelled(self) -> tuple[Mixture, list[Zone]]:
        bare, h = self.bare, float(self.bare.scales[0])
        edges, short = edges_of(bare.components[0].sample, bare.domains[0], h)
        zones = zones_of(edges, h, may_widen=self.adjust is not None and self.adjust >= 1)
        return modelled(bare, short, zones), zones

    def mixture(self) -> Mixture:
        """The mixture with what its edges add."""
        bare, columns, is_sloped = self.bare, self._columns, self.boundary == "auto"
        if not columns:
            return bare
        if self._is_modelled:
            return self._modelled()[0]
        added = [
            image
            for part in bare.components
            for image in images_of(bare, part, columns, is_sloped, may_condense=True).components(part)
        ]
        keeps_mass = columns == bare.bounded and (
            self.boundary == "reflect" or all(bare.domains[j].periodic for j in columns)
        )
        mass = sum(part.coefficient * part.sample.total for part in bare.components) if keeps_mass else None
        return replace(bare, components=(*bare.components, *added), known_mass=mass)

    def leave_one_out(self) -> Floats:
        """The log density at each row without that observation or its images, all else being as fitted."""
        bare = self.bare
        if not self._is_modelled:
            images = images_of(bare, bare.components[0], self._columns, self.boundary == "auto", may_condense=False)
            return logs_without_own(bare, images)[0]
        # A modelled estimate is a fixed factor times a reflected one, so it loses the share that that does.
        (mixture, zones), rows = self._modelled(), bare.components[0].sample.columns
        shares = {float(bare.scales[0]): np.ones(rows.shape[1])}
        for zone in zones:
            distances = np.abs(rows[0] - zone.edge.place)
            share = zone.side(distances) * zone.trust(distances)
            shares[zone.bandwidth] = shares[zone.bandwidth] - share
            shares[zone.spread] = shares.get(zone.spread, 0) + share
        kept = []
        for spread, share in shares.items():
            wide = replace(bare, scales=np.array([spread]))
            logs, whole = logs_without_own(wide, images_of(wide, wide.components[0], [0], False, may_condense=False))
            with np.errstate(divide="ignore"):
                kept.append(logs - whole.logpdf(rows) + np.log(np.maximum(share, 0)))
        return mixture.logpdf(rows) + np.logaddexp.reduce(kept)
