//! How a command is installed and started.

mod dockerfile;
mod known;
mod npm;
mod python;
#[cfg(test)]
mod tests;
mod words;

use mcpbay_sdk::launch::{Build, Installed, Launcher, Method, Plan, Request};

use words::Words;

struct Recipes;

mcpbay_sdk::export_launcher!(Recipes);

/// What a command such as `npx` or `uvx` would fetch and run.
#[derive(Debug, PartialEq)]
enum Package {
    Npm(npm::Package),
    Python(python::Package),
}

impl Package {
    /// Returns the package and the position of the server's own first argument. A command that
    /// is not understood in full is no package, and runs as it is written.
    fn named_by(request: &Request) -> Option<(Self, usize)> {
        let mut words = Words::new(&request.argv);
        let package = match (words.program()?, words.peek()) {
            ("npx" | "bunx" | "pnpx", _) => Self::Npm(npm::Package::read(&mut words)?),
            ("pnpm" | "yarn", Some("dlx")) | ("bun", Some("x")) => {
                words.next();
                Self::Npm(npm::Package::read(&mut words)?)
            }
            ("npm", Some("exec" | "x")) => {
                words.next();
                Self::Npm(npm::Package::read_npm_exec(&mut words)?)
            }
            ("uvx", _) => Self::Python(python::Package::read(&mut words, request)?),
            ("uv", _) if words.skip("tool") && words.skip("run") => {
                Self::Python(python::Package::read(&mut words, request)?)
            }
            ("pipx", _) if words.skip("run") => {
                Self::Python(python::Package::read(&mut words, request)?)
            }
            _ => return None,
        };
        Some((package, words.position()))
    }

    fn required_by(request: &Request) -> Result<Self, String> {
        Ok(Self::named_by(request).ok_or("the command names no package")?.0)
    }

    /// Its name in its registry, without a version.
    fn name(&self) -> Option<&str> {
        match self {
            Self::Npm(package) => package.name(),
            Self::Python(package) => package.name(),
        }
    }

    fn methods(&self, folder: &str) -> Vec<Method> {
        match self {
            Self::Npm(package) => vec![package.method()],
            Self::Python(package) => package.methods(folder),
        }
    }
}

impl Launcher for Recipes {
    fn examine(request: Request) -> Result<Plan, String> {
        let package = Package::named_by(&request);
        let name = package.as_ref().and_then(|(package, _)| package.name());
        let mut plan = known::defaults(name, request.variant.as_deref())?;
        plan.arguments_from = package.as_ref().map(|(_, position)| *position as u32);
        if let Some((Package::Npm(package), _)) = &package {
            plan.local_copy = package.local_copy();
        }
        Ok(plan)
    }

    fn methods(request: Request, folder: String) -> Result<Vec<Method>, String> {
        Ok(Package::required_by(&request)?.methods(&folder))
    }

    fn containerize(request: Request) -> Result<Build, String> {
        dockerfile::write(&request, Package::named_by(&request).map(|(package, _)| package))
    }

    fn locate(request: Request, folder: String, output: String) -> Result<Installed, String> {
        match Package::required_by(&request)? {
            Package::Npm(package) => package.locate(&folder, &output),
            Package::Python(package) => package.locate(&output),
        }
    }
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}
