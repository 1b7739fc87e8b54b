"""DICOM images and structure sets."""
