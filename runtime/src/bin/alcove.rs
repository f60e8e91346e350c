fn main() -> std::process::ExitCode {
    alcove::cli::alcove()
}
