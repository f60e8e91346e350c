fn main() -> std::process::ExitCode {
    alcove::cli::alcovectl()
}
