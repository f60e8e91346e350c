//! The bits of a file's mode, and the one rule for what makes a file a program.

/// The bits that give read, write and execute rights, without setuid, setgid and the sticky bit.
pub const PERMISSION_BITS: u32 = 0o777;

const READ_BITS: u32 = 0o444;
const EXECUTE_BITS: u32 = 0o111;
const OWNER_EXECUTE_BIT: u32 = 0o100;

/// Whether `mode` marks a file as a program. Only the owner's bit counts.
pub fn is_executable(mode: u32) -> bool {
    mode & OWNER_EXECUTE_BIT != 0
}

/// Returns `mode` as that of a program, which whoever may read it may run. The mode of a file that
/// is a program already stays as it is.
pub fn as_executable(mode: u32) -> u32 {
    if is_executable(mode) {
        return mode;
    }
    let readers_may_run = (mode & READ_BITS) >> 2;
    mode | OWNER_EXECUTE_BIT | readers_may_run
}

/// Returns `mode` as that of a file which nobody may run.
pub fn as_not_executable(mode: u32) -> u32 {
    mode & !EXECUTE_BITS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whoever_may_read_a_new_program_may_run_it() {
        assert_eq!(as_executable(0o640), 0o750);
        assert_eq!(as_executable(0o200), 0o300);
    }

    #[test]
    fn a_program_keeps_its_mode() {
        assert_eq!(as_executable(0o744), 0o744);
    }
}
