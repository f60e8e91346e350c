//! `alcovectl sync`, and the commands that stream.
