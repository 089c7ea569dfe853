//! The commands, a file each.

use std::process::ExitCode;

/// Each command is a module with an `Args`, whose doc comment is its help, and an `execute`.
macro_rules! commands {
    ($($name:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub(crate) enum Command {
            $($name($module::Args),)*
        }

        impl Command {
            pub(crate) fn execute(self) -> miette::Result<ExitCode> {
                match self {
                    $(Self::$name(args) => $module::execute(args),)*
                }
            }
        }
    };
}

mod calibrate;
mod check;
mod compare;
mod completions;
mod explain;
mod fleet;
mod forecast;
mod import;
mod init;
mod limit;
mod machines;
mod plan;
mod profile;
mod run;
mod schema;
mod sensitivity;
mod sweep;

commands! {
    Run => run,
    Sweep => sweep,
    Explain => explain,
    Plan => plan,
    Limit => limit,
    Compare => compare,
    Check => check,
    Fleet => fleet,
    Forecast => forecast,
    Sensitivity => sensitivity,
    Import => import,
    Calibrate => calibrate,
    Profile => profile,
    Init => init,
    Machines => machines,
    Schema => schema,
    Completions => completions,
}
