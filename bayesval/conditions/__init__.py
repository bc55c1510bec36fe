"""Model error across test conditions, estimated from one scalar per test."""
