//! The gRPC protocol between agents and the controller.
