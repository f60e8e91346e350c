//! End-to-end tests: the real binaries, over a socket, mostly through the official client.

mod support;

mod alcovectl;
mod behaviour;
mod bridge;
mod bundled;
mod capabilities;
mod embedding;
mod file_content;
mod file_operations;
mod file_watch;
mod file_watch_model;
mod gate;
mod guest_limits;
mod kills;
mod loading;
mod operating;
mod own_files;
mod people;
mod protocol;
mod provider_watch;
mod records;
mod relay;
mod reload;
mod samples;
mod samples_cut_off;
mod team_folders;
mod turns;
mod usage;
mod users_file;
mod watch_channels;
