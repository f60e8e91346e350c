//! End-to-end tests. Most of them start the real `alcove` binary in a temporary directory and talk
//! to it over a socket, through the official Agent Host Protocol (AHP) client. The fixtures that
//! they share are in `support`.

mod support;

mod access_model;
mod alcovectl;
mod alcovectl_hosts;
mod alcovectl_streams;
mod behaviour;
mod bridge;
mod bundled;
mod capabilities;
mod confined_files;
mod confined_homes;
mod confined_providers;
mod confined_ways;
mod embedding;
mod file_content;
mod file_details;
mod file_operations;
mod file_streams;
mod file_uploads;
mod file_watch;
mod file_watch_model;
mod gate;
mod guest_limits;
mod home_streams;
mod kills;
mod loading;
mod operating;
mod operating_config;
mod own_files;
mod people;
mod pipeline;
mod policies;
mod protocol;
mod provider_streams;
mod provider_watch;
mod records;
mod relay;
mod reload;
mod samples;
mod samples_cut_off;
mod sync;
mod team_commands;
mod team_folders;
mod tokens;
mod transfers;
mod turns;
mod usage;
mod users_file;
mod watch_channels;
mod webdav;
