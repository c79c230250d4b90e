"""Drawing of boxes and heatmaps, and the HTML report."""
