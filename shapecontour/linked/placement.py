"""From a surface on the MRI to one on the CT."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from shapecontour import fusion
from shapecontour.core.progress import Progress, Steps
from shapecontour.fusion import pipeline
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh
from shapecontour.geometry.region import Deferred
from shapecontour.io.landmarks import Landmarks
from shapecontour.linked.shapes import CT, MRI, Shape, ShapeModel

ROUTES = ("carried", "linked", "unchanged")
GUIDE_COUNT = 100
FRAME_POINTS = 45.0 * np.concatenate([np.eye(3), -np.eye(3)])


@dataclass(frozen=True, eq=False)
class Placement:
    """`carried` follows the fusion point by point. The other routes only move and turn a shape: the model's linked
    CT shape, or the MRI's own. They go to `centre` if there is one, and otherwise to where the fusion says.
    """

    route: str
    shapes: ShapeModel
    ct: Image
    transform: sitk.Transform | None
    centre: np.ndarray | None
    planning_mri: Image | None = None
    landmarks: tuple[Landmarks, Landmarks] | None = None

    def fusion(self, mri: Image, gland: Mesh) -> Steps[fusion.Fusion]:
        """The given transform as checked against the images, or else a new one."""
        if self.transform is not None:
            return pipeline.reviewed(self.transform, mri, self.ct, gland, self.planning_mri)
        return pipeline.fused_by_default(mri, self.ct, self.planning_mri, self.landmarks, gland)

    def on_ct(self, surface: Mesh, fitted: Shape) -> Mesh:
        """The result has the vertices of `surface`, in their order."""
        if self.route == "carried":
            return fusion.carry_region(surface, self.transform, self.ct)
        centre, turn = self.centre, np.eye(3)
        if self.transform is not None:
            frame = fusion.to_ct(surface.centroid + FRAME_POINTS, self.transform, self.ct)
            turn = Rotation.align_vectors(frame - frame.mean(0), FRAME_POINTS)[0].as_matrix()
            if centre is None:
                centre = fusion.carry_region(surface, self.transform, self.ct).centroid
        shape = self.shapes.linked_surface(surface, fitted) if self.route == "linked" else surface
        return shape.with_vertices((shape.vertices - shape.centroid) @ turn.T + centre)

    def alongside(self, mesh: Mesh, on_mri: Mesh, on_ct: Mesh) -> Mesh:
        """A mesh in and around the gland, moved as `on_ct` moved the gland's surface."""
        if self.route == "carried":
            return fusion.carry_region(mesh, self.transform, self.ct)
        guides = np.unique(np.linspace(0, len(on_mri.vertices) - 1, GUIDE_COUNT).astype(int))
        spline = scipy.interpolate.RBFInterpolator(
            on_mri.vertices[guides], on_ct.vertices[guides], kernel="linear", degree=1
        )
        return mesh.with_vertices(spline(mesh.vertices))

    def on_both(self, progress: Progress) -> Progress:
        """A step of the MRI's fit, with the same shape as it lies on the CT."""
        shape = progress.surfaces.get(MRI)
        if not isinstance(shape, Shape):
            return progress
        return replace(progress, surfaces={MRI: shape, CT: Deferred(lambda: self.on_ct(shape.surface(), shape))})
