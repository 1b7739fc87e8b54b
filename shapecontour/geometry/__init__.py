"""Images, structures, meshes and measures, in millimetres in LPS."""
