"""Opens model files, checks them, and turns their protobuf into graphs."""
