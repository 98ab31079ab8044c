"""Pictures with boxes, and the HTML report. Drawing needs only Pillow."""
