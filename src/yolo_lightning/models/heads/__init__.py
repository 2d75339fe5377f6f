"""The layers that turn a trunk's features into the S×S prediction.

Each module here has `build(architecture, features, **options) -> nn.Module`, where `features` is
the trunk's (channels, height, width), and is chosen by its file name in `model.head.name`. A head
calls its last layer `output`: that is the layer left out when the classes change.
"""
