"""A coloured mesh as PLY, and as a textured Gazebo model."""

import math
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image
from scipy.spatial import cKDTree
from trimesh import Trimesh
from trimesh.exchange.obj import export_obj
from trimesh.exchange.ply import export_ply
from trimesh.visual import ColorVisuals, TextureVisuals
from trimesh.visual.material import SimpleMaterial

from cbknn_slam_core.io.files.atomic import atomic_write

_CELL_VOXELS = 2.5
"""A simulator collides with the model, so its triangles are this much larger than the mesh's."""
_MAX_MODEL_FACES = 500_000
_PATCH_TEXELS = 4
_OBJ = "mesh.obj"
_GEOMETRY = f"<geometry><mesh><uri>{_OBJ}</uri></mesh></geometry>"
_MODEL_FILES = {
    "model.sdf": f"""<?xml version="1.0"?>
<sdf version="1.7">
  <model name="map">
    <static>true</static>
    <link name="map">
      <visual name="visual">{_GEOMETRY}</visual>
      <collision name="collision">{_GEOMETRY}</collision>
    </link>
  </model>
</sdf>
""",
    "model.config": """<?xml version="1.0"?>
<model>
  <name>map</name>
  <sdf version="1.7">model.sdf</sdf>
</model>
""",
}


def write_mesh(path: Path, mesh: Trimesh) -> None:
    with atomic_write(path) as file:
        file.write(export_ply(mesh))


def write_model(folder: Path, mesh: Trimesh, voxel: float) -> int:
    """Gazebo ignores vertex colours, so they are baked into a texture. Returns the faces."""
    cell = max(_CELL_VOXELS * voxel, math.sqrt(2 * mesh.area / _MAX_MODEL_FACES))
    coarse = _clustered(mesh, cell)
    model = _textured(coarse if len(coarse.faces) else mesh, mesh)
    text, assets = export_obj(
        model, include_normals=True, return_texture=True, mtl_name="mesh.mtl", digits=5, header=None
    )
    folder.mkdir(exist_ok=True)
    texts = {name: each.encode() for name, each in {_OBJ: text, **_MODEL_FILES}.items()}
    for name, content in (assets | texts).items():
        with atomic_write(folder / name) as file:
            file.write(content)
    return len(model.faces)


def _clustered(mesh: Trimesh, cell: float) -> Trimesh:
    """Vertex clustering, which leaves triangles of one size: each needs as many texels."""
    owners = np.unique(mesh.vertices // cell, axis=0, return_inverse=True)[1].ravel()
    sums = np.column_stack([np.bincount(owners, axis) for axis in mesh.vertices.T])
    coarse = Trimesh(sums / np.bincount(owners)[:, None], owners[mesh.faces], process=False)
    coarse.update_faces(coarse.nondegenerate_faces() & coarse.unique_faces())
    return coarse


def _textured(coarse: Trimesh, colored: Trimesh) -> Trimesh:
    """Each face gets a square of the texture, with its corners on the centres of texels."""
    count, size, corners = len(coarse.faces), _PATCH_TEXELS, coarse.triangles
    side = math.ceil(math.sqrt(count))
    down, across = np.indices((size, size)) / (size - 1)
    shares = np.stack([1 - across - down, across, down], axis=-1).clip(0)
    points = np.einsum("rck,nkx->nrcx", shares / shares.sum(-1, keepdims=True), corners)
    patches = np.zeros((side * side, size, size, 3), np.uint8)
    colors = cast(ColorVisuals, colored.visual).vertex_colors
    patches[:count] = colors[cKDTree(colored.vertices).query(points)[1], :3]
    texture = patches.reshape(side, side, size, size, 3).swapaxes(1, 2).reshape(side * size, -1, 3)

    rows, columns = np.divmod(np.arange(count), side)
    within = 0.5 + (size - 1) * np.array([[0, 0], [1, 0], [0, 1]])
    uv = (size * np.column_stack([columns, rows])[:, None] + within).reshape(-1, 2) / len(texture)
    white, black = (255, 255, 255, 255), (0, 0, 0, 255)
    material = SimpleMaterial(Image.fromarray(texture[::-1]), white, white, black, name="texture")
    return Trimesh(
        corners.reshape(-1, 3),
        np.arange(3 * count).reshape(-1, 3),
        vertex_normals=np.repeat(coarse.face_normals, 3, axis=0),
        visual=TextureVisuals(uv, material),
        process=False,
    )
