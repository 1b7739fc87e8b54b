"""The Qt parts that both Slicer panels use. They import only inside the application."""
