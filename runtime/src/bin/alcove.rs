#[global_allocator]
static ALLOCATOR: alcove::cli::Allocator = alcove::cli::Allocator;

fn main() -> std::process::ExitCode {
    alcove::cli::alcove()
}
