//! Packages from PyPI, as `uvx` and `pipx run` name them.

use mcpbay_sdk::launch::{Installed, Method, Request, Step};
use serde::Deserialize;

use super::strings;
use super::words::{Words, is_local};

/// Prints a [`Report`].
const DESCRIBE: &str = include_str!("describe.py");
/// uv names the environment after the package, which a git address does not reveal.
const IN_THE_ENVIRONMENT: &str = r#"exec "$PWD"/tools/*/bin/python -I -B -c "$0""#;
const ENVIRONMENT: &str = "tools/server";
/// The options that pip spells as uv does.
const PIP_OPTIONS: [&str; 3] = ["--index-url=", "--extra-index-url=", "--find-links="];

#[derive(Debug, Default, PartialEq)]
pub struct Package {
    /// What to install, as a requirement or an address.
    pub requirement: String,
    /// Installed beside it.
    pub with: Vec<String>,
    /// The program to run, when `--from` named the requirement.
    pub command: Option<String>,
    pub python: Option<String>,
    /// Passed on to the installer, each as `--name=value` or `--name`.
    pub options: Vec<String>,
}

#[derive(Deserialize)]
struct Report {
    environment: String,
    distributions: Vec<Distribution>,
}

#[derive(Deserialize)]
struct Distribution {
    name: String,
    version: String,
    /// It came from an address, not from an index.
    direct: bool,
    commit: Option<String>,
    programs: Vec<String>,
}

impl Package {
    pub fn read(words: &mut Words, request: &Request) -> Option<Self> {
        let mut package = Self::default();
        let mut from = None;
        while let Some(flag) = words.flag() {
            let mut pass_on = |name: &str| {
                package.options.push(format!("{name}={}", words.value_of(&flag)?));
                Some(())
            };
            match flag.name {
                "-q" | "-qq" | "--quiet" | "-v" | "--verbose" | "-n" | "--no-cache" | "-U"
                | "--upgrade" | "--refresh" | "--reinstall" | "--isolated" | "--no-progress" => {}
                "--native-tls" | "--no-build" => package.options.push(flag.name.to_owned()),
                "-i" => pass_on("--index-url")?,
                "-f" => pass_on("--find-links")?,
                "--index-url" | "--extra-index-url" | "--find-links" | "--index"
                | "--default-index" | "--index-strategy" | "--prerelease" | "--resolution"
                | "--exclude-newer" => pass_on(flag.name)?,
                "--refresh-package" | "--reinstall-package" | "--upgrade-package" => {
                    words.value_of(&flag)?;
                }
                "--from" | "--spec" => from = Some(words.value_of(&flag)?),
                "-w" | "--with" => package.with.extend(split_requirements(words.value_of(&flag)?)),
                "-p" | "--python" => package.python = Some(words.value_of(&flag)?.to_owned()),
                _ => return None,
            }
        }
        words.skip("--");
        let word = words.next()?;
        package.requirement = requirement(from.unwrap_or(word));
        package.command = from.map(|_| word.to_owned());
        package.python = request.python_version.clone().or(package.python);

        let is_odd = |spec: &String| spec.is_empty() || spec.starts_with('-') || is_local(spec);
        let has_local_index = |option: &String| option.split('=').nth(1).is_some_and(is_local);
        let runs_as_written = is_odd(&package.requirement)
            || package.with.iter().any(is_odd)
            || package.options.iter().any(has_local_index)
            || from.is_none() && is_interpreter(word);
        (!runs_as_written).then_some(package)
    }

    pub fn name(&self) -> Option<&str> {
        let is_part = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
        let rest = self.requirement.trim_start_matches(is_part);
        let name = &self.requirement[..self.requirement.len() - rest.len()];
        (!rest.starts_with(['+', ':'])).then_some(name)
    }

    pub fn methods(&self, folder: &str) -> Vec<Method> {
        [Some(self.with_uv(folder)), self.with_pip()].into_iter().flatten().collect()
    }

    fn with_uv(&self, folder: &str) -> Method {
        let folders = [("TOOL", "tools"), ("TOOL_BIN", "bin"), ("PYTHON_INSTALL", "python")];
        let mut env = Vec::from_iter(
            folders.map(|(kind, name)| (format!("UV_{kind}_DIR"), format!("{folder}/{name}"))),
        );
        env.extend([("UV_LINK_MODE".into(), "copy".into()), ("UV_NO_PROGRESS".into(), "1".into())]);
        // uv warns when its programs are not on PATH.
        env.push(("PATH".into(), format!("{folder}/bin")));
        let python = Vec::from_iter(self.python.iter().map(|wanted| format!("--python={wanted}")));
        let install = |verb: &[&str], more: Vec<String>| {
            let options = [&["--compile-bytecode".to_owned()], &self.options[..]].concat();
            [strings(verb), options, more, vec![self.requirement.clone()]].concat()
        };
        // `uv tool` picks a Python that suits the package, but refuses one without programs.
        let steps = if self.command.as_deref().is_some_and(is_interpreter) {
            vec![
                [strings(&["uv", "venv", ENVIRONMENT]), python].concat(),
                install(&["uv", "pip", "install", "--python", ENVIRONMENT], self.with.clone()),
            ]
        } else {
            let with = self.with.iter().map(|extra| format!("--with={extra}"));
            vec![install(&["uv", "tool", "install"], with.chain(python).collect())]
        };
        self.method("uv", steps.into_iter().map(|argv| Step { argv, env: env.clone() }).collect())
    }

    fn with_pip(&self) -> Option<Method> {
        let is_pips = |option: &String| PIP_OPTIONS.iter().any(|name| option.starts_with(name));
        self.options.iter().all(is_pips).then_some(())?;
        let python = self.interpreter();
        let own_python = format!("{ENVIRONMENT}/bin/python");
        let pip = [&own_python, "-m", "pip", "install", "--compile", "--progress-bar=off"];
        let wanted = [&self.options[..], &self.with, std::slice::from_ref(&self.requirement)];
        let steps = [
            strings(&[&python, "-m", "venv", ENVIRONMENT]),
            [strings(&pip), wanted.concat()].concat(),
        ];
        Some(self.method(&python, steps.map(|argv| Step { argv, env: Vec::new() }).into()))
    }

    fn method(&self, installer: &str, steps: Vec<Step>) -> Method {
        Method {
            needs: strings(&[installer]),
            may_use: strings(&["git", "python3", &self.interpreter()]),
            steps,
            inspect: strings(&["sh", "-c", IN_THE_ENVIRONMENT, DESCRIBE]),
        }
    }

    fn interpreter(&self) -> String {
        match self.python.as_deref() {
            Some(version) if version.starts_with(|first: char| first.is_ascii_digit()) => {
                format!("python{}", Vec::from_iter(version.split('.').take(2)).join("."))
            }
            other => other.unwrap_or("python3").to_owned(),
        }
    }

    pub fn locate(&self, report: &str) -> Result<Installed, String> {
        let Report { environment, mut distributions } = serde_json::from_str(report)
            .map_err(|error| format!("the installed environment is unreadable ({error})"))?;
        let name = normalized(self.name().or(environment.rsplit('/').next()).unwrap_or_default());
        distributions.sort_by_key(|found| (normalized(&found.name) != name, !found.direct));
        let own = distributions.first().ok_or("nothing was installed; check the package's name")?;

        let wanted = self.command.as_deref().unwrap_or(&own.name);
        let mut all = distributions.iter().flat_map(|found| &found.programs);
        let program = match (
            all.find(|any| normalized(any) == normalized(wanted)),
            &own.programs[..],
        ) {
            (Some(program), _) => program,
            (None, _) if is_interpreter(wanted) => "python",
            (None, [only]) if self.command.is_none() => only,
            (None, []) => return Err(format!("`{}` has no program; check its name", own.name)),
            (None, all) => {
                let (name, all) = (&own.name, all.join(", "));
                return Err(format!(
                    "`{name}` has no program `{wanted}`; use `uvx --from {name}` with one of: {all}"
                ));
            }
        };
        let exact = |found: &Distribution| match &found.commit {
            Some(commit) => (found.name.clone(), format!("{}#{commit}", found.version)),
            None => (found.name.clone(), found.version.clone()),
        };
        Ok(Installed {
            entry: vec![format!("{environment}/bin/{program}")],
            path: vec![format!("{environment}/bin")],
            versions: distributions.iter().map(exact).collect(),
        })
    }
}

/// Turns uv's `name@1.2` and `name@latest` into standard requirements.
fn requirement(spec: &str) -> String {
    match spec.split_once('@') {
        Some((name, "latest")) if !name.contains(':') => name.to_owned(),
        Some((name, version)) if !spec.contains(':') && !is_local(version.trim()) => {
            format!("{name}=={version}")
        }
        _ => spec.to_owned(),
    }
}

/// Splits `a,b[x,y]>=1,<2` at the commas that start a new name.
fn split_requirements(list: &str) -> Vec<String> {
    let mut all: Vec<String> = Vec::new();
    for part in list.split(',').map(str::trim) {
        let is_open = |last: &str| last.matches('[').count() > last.matches(']').count();
        match all.last_mut() {
            Some(last) if is_open(last) || part.starts_with(['<', '>', '=', '!', '~']) => {
                *last = format!("{last},{part}");
            }
            _ => all.push(part.to_owned()),
        }
    }
    all
}

fn is_interpreter(command: &str) -> bool {
    command
        .strip_prefix("python")
        .is_some_and(|rest| rest.chars().all(|c| "@.0123456789".contains(c)))
}

/// Spells a name as PEP 503 compares it.
fn normalized(name: &str) -> String {
    name.to_ascii_lowercase().replace(['_', '.'], "-")
}
