fn main() -> std::process::ExitCode {
    alcove_client::alcovectl()
}
