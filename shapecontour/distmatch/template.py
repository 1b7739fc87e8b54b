"""The first day's surfaces, the patches on them and the modes that deform both."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from shapecontour.core.organs import BLADDER, BONE, Organ
from shapecontour.core.threads import computed_ahead
from shapecontour.distmatch.bone import Reference
from shapecontour.distmatch.motion import Motion
from shapecontour.distmatch.patches import SCALES, Patches, Scale, patch_points
from shapecontour.geometry.contacts import lasting_contacts, shares_inside
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh

ANCHOR_SPACING_MM = 11.5
CONTEXT_DEPTHS_MM = (-16.0, -8.0, 9.0)
"""Sites off the surfaces follow markers, calcifications and neighbouring tissue."""
BONY_SHARE, BONY_MM = 0.6, 4.0
"""A structure is a bone if so much of it lies so near the skeleton."""
FILLING_RIDGE = 30
USUAL_AREA_MM2 = 90_000
"""Past this area, of one structure or shared among many, sites spread out so that the cost stays bounded."""


@dataclass(frozen=True, eq=False)
class Template:
    meshes: tuple[Mesh, ...]
    organs: tuple[Organ, ...]
    vertex_modes: np.ndarray
    """Shaped (vertex, mode). Each mode has three weights, one for each direction."""
    patches: tuple[Patches, ...]
    fillings: np.ndarray
    """For each hollow organ, the change of weights that fills it by one standard deviation."""

    @cached_property
    def vertices(self) -> np.ndarray:
        return np.concatenate([mesh.vertices for mesh in self.meshes])

    @cached_property
    def first_vertices(self) -> np.ndarray:
        """Where each mesh begins among all the vertices."""
        return np.cumsum([0, *(len(mesh.vertices) for mesh in self.meshes[:-1])])

    @property
    def at_rest(self) -> np.ndarray:
        return np.zeros((self.vertex_modes.shape[1], 3), np.float32)

    @cached_property
    def nearest_sites(self) -> np.ndarray:
        """For each vertex, the nearest site of the finest scale."""
        return np.asarray(KDTree(self.patches[-1].sites).query(self.vertices, eps=0.5)[1])

    def split(self, per_vertex: np.ndarray) -> list[np.ndarray]:
        return np.split(per_vertex, self.first_vertices[1:])

    def deformed(self, weights: np.ndarray, offsets: np.ndarray | float = 0.0) -> list[Mesh]:
        vertices = self.vertices + self.vertex_modes @ weights + offsets
        return [mesh.with_vertices(part) for mesh, part in zip(self.meshes, self.split(vertices), strict=True)]

    def bladder_among(self, meshes: Sequence[Mesh]) -> Mesh | None:
        return meshes[self.organs.index(BLADDER)] if BLADDER in self.organs else None


def build_template(meshes: Sequence[Mesh], named: Sequence[Organ], reference: Reference) -> Template:
    grid = reference.image.grid
    masks = [Image(mesh.mask(grid), grid) for mesh in meshes]
    organs = tuple(
        BONE
        if np.sum(reference.bone_distance.values[mask.values] < BONY_MM) > BONY_SHARE * mask.values.sum()
        else organ
        for organ, mask in zip(named, masks, strict=True)
    )
    motion = Motion(meshes, organs, lasting_contacts(shares_inside(meshes)[None]), reference.bone_distance)
    anchors, _, anchor_owners, _ = _sites(meshes, ANCHOR_SPACING_MM, reference)
    to_modes = motion.modes(anchors, anchor_owners, SCALES[-1].modes)

    def modes_at(points: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
        return _as_stored(motion.covariance(points, owners, anchors, anchor_owners) @ to_modes[:, :count])

    def patches_at(scale: Scale) -> Patches:
        sites, normals, owners, on_surface = _sites(meshes, scale.site_spacing, reference)
        points = patch_points(sites, normals, scale)
        inside = np.stack([mask.smoothed(scale.blur).sample(np.moveaxis(points.mean(1), 0, -1)) for mask in masks], -1)
        return Patches(points, modes_at(sites, owners, scale.modes), owners, on_surface, _as_stored(inside))

    def modes_of(index: int) -> np.ndarray:
        return modes_at(meshes[index].vertices, np.full(len(meshes[index].vertices), index), SCALES[-1].modes)

    patches, vertex_modes = list(computed_ahead(patches_at, SCALES)), list(computed_ahead(modes_of, range(len(meshes))))
    fillings = _fillings(motion, patches[-1])
    return Template(tuple(meshes), organs, np.concatenate(vertex_modes), tuple(patches), fillings)


def _sites(meshes: Sequence[Mesh], spacing: float, reference: Reference) -> tuple[np.ndarray, ...]:
    """Evenly spread points on and around the surfaces: positions, normals, owners, and whether each is on a surface."""
    vertices, normals = (np.concatenate([getattr(mesh, name) for mesh in meshes]) for name in ("vertices", "normals"))
    owners = np.repeat(np.arange(len(meshes)), [len(mesh.vertices) for mesh in meshes])
    areas = np.array([mesh.vertex_areas.sum() for mesh in meshes])
    crowding = max(np.minimum(areas, USUAL_AREA_MM2 / 2).sum() / USUAL_AREA_MM2, 1)
    spacings = spacing * np.sqrt(crowding * np.maximum(2 * areas / USUAL_AREA_MM2, 1))
    chosen = np.concatenate(
        [np.flatnonzero(owners == n)[_thinned(mesh.vertices, spacings[n])] for n, mesh in enumerate(meshes)]
    )
    context = np.concatenate([vertices + depth * normals for depth in CONTEXT_DEPTHS_MM])
    context = context[_thinned(context, max(1.25 * spacing, 8.0) * spacings.max() / spacing)]
    distances, nearest = KDTree(vertices).query(context)
    clear = (distances > 5) & (reference.bone_distance.sample(context) > 3)
    source = np.concatenate([chosen, nearest[clear]])
    return (
        np.concatenate([vertices[chosen], context[clear]]),
        normals[source],
        owners[source],
        np.arange(len(source)) < len(chosen),
    )


def _thinned(points: np.ndarray, spacing: float) -> np.ndarray:
    """The point nearest the middle of each cube of a lattice."""
    cubes, within = np.divmod((points - points.min(0)) / spacing, 1)
    order = np.argsort(np.linalg.norm(within - 0.5, axis=1), kind="stable")
    return np.asarray(order[np.unique(cubes[order] @ [1, 2**12, 2**24], return_index=True)[1]])


def _fillings(motion: Motion, patches: Patches) -> np.ndarray:
    """Only the organ's own surface is prescribed, so its neighbours give way as the shared motion has them do."""
    fillings = []
    for index, organ in enumerate(motion.organs):
        if organ.is_hollow:
            own = (patches.owner == index) & patches.on_surface
            modes, moves = patches.modes[own], motion.filling(index, patches.sites[own])
            fillings.append(np.linalg.solve(modes.T @ modes + FILLING_RIDGE * np.eye(modes.shape[1]), modes.T @ moves))
    return np.array(fillings, np.float32).reshape(-1, patches.modes.shape[1], 3)


def _as_stored(values: np.ndarray) -> np.ndarray:
    """Rounded as the model file rounds it, so that a model gives the same result before and after saving."""
    return values.astype(np.float16).astype(np.float32)
