# Overlay on demo.yaml: videos of four frames, in which the shapes change places.
model:
  architecture: {use_grid: true}
data:
  init_args: {root: data/demo-video, frames: 4}
