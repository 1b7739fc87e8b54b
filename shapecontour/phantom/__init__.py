"""The demo's anatomy: simulated patients with exact contours."""
