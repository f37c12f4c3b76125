//! Which environment variables the keys of a Secret may set.
//!
//! Programs load code and choose proxies by variables of any name, so no list of dangerous names is complete. A name
//! that a broker chose is therefore set only if it is known to be that of a credential.

/// The words that names of credentials are made of. Words that name a file, a command, a setting or a proxy, such as
/// `path`, `file`, `home`, `config` and `options`, must stay out, and so must the names of tools and runtimes.
const CREDENTIAL_WORDS: &str = "\
    access account address addresses admin api apikey arn auth bucket ca cacert cert certificate certificates client \
    clientid clientsecret cluster connection credential credentials dashboard database db dbname dsn \
    endpoint endpoints external host hostname hostnames hosts id identifier instance internal jdbc jdbcurl key keys \
    keyspace login management master name names namespace nodes only pass passwd password pem port ports primary \
    private project protocol provider public queue read reader readonly region replica schema scheme secondary \
    secret server servers service ssl sslmode string tenant tls token topic type uri uris url urls user username vhost \
    write writer \
    amqp amqps cassandra elasticsearch kafka mariadb mongo mongodb mqtt mssql mysql postgres postgresql rabbitmq redis \
    s3 smtp sql";

/// Names that clients read credentials from, with words that would be too broad in other combinations.
const CREDENTIAL_NAMES: &str = "\
    PGHOST PGPORT PGDATABASE PGUSER PGPASSWORD PGSSLMODE MYSQL_PWD MYSQL_TCP_PORT REDISCLI_AUTH \
    AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_REGION AWS_DEFAULT_REGION";

/// Prefixes under which any key is set. Others, such as `GIT_` or `NODE_`, may complete a name that a tool obeys.
const NEUTRAL_PREFIXES: [&str; 2] = ["DB_", "BINDING_"];

/// The author of a binding may be someone other than who runs the command, so these need `--allow` even from them.
const RESERVED_NAMES: &str = "\
    PATH HOME SHELL ENV IFS CDPATH PS4 PROMPT_COMMAND SHELLOPTS ZDOTDIR PAGER EDITOR VISUAL KUBECONFIG CLASSPATH \
    GCONV_PATH PSQLRC PSQL_PAGER NODE_OPTIONS NODE_PATH RUBYOPT RUBYLIB JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS \
    _JAVA_OPTIONS OPENSSL_CONF HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy \
    LD_* DYLD_* BASH_* PYTHON* PERL5* GIT_* XDG_* LESS*";

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct Names {
    /// Put this before each variable's name
    #[arg(long, default_value = "", hide_default_value = true)]
    prefix: String,
    /// Write names in capitals, with _ for what a shell would not take
    #[arg(long)]
    upper: bool,
    /// Also set these variables; a final * matches the rest of a name
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow: Vec<String>,
}

impl Names {
    pub fn variable(&self, key: &str) -> String {
        let key = if self.upper { key.to_ascii_uppercase().replace(['-', '.'], "_") } else { key.into() };
        format!("{}{key}", self.prefix)
    }

    /// `declared` says that the binding's spec names the key.
    pub fn permits(&self, key: &str, declared: bool) -> bool {
        let name = self.variable(key);
        self.allow.iter().any(|pattern| matches(pattern, &name))
            || NEUTRAL_PREFIXES.iter().any(|neutral| self.prefix.starts_with(neutral))
            || is_credential(key)
            || is_credential(&name)
            || (declared && !RESERVED_NAMES.split(' ').any(|pattern| matches(pattern, &name)))
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}

fn is_credential(name: &str) -> bool {
    let is_listed = |list: &str, word: &str| list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word));
    let is_known = |word: &str| {
        let stem = word.trim_end_matches(|character: char| character.is_ascii_digit());
        stem.is_empty() || is_listed(CREDENTIAL_WORDS, word) || is_listed(CREDENTIAL_WORDS, stem)
    };
    // Shells give `_` a meaning, and npm and others read names that start with it.
    let starts_with_letter = name.starts_with(|first: char| first.is_ascii_alphabetic());
    is_listed(CREDENTIAL_NAMES, name) || (starts_with_letter && snake_case(name).split(['_', '-', '.']).all(is_known))
}

/// Separates the words of a name such as `jdbcUrl`.
fn snake_case(name: &str) -> String {
    let mut separated = String::new();
    for character in name.chars() {
        if character.is_ascii_uppercase() && separated.ends_with(|last: char| last.is_ascii_lowercase()) {
            separated.push('_');
        }
        separated.push(character);
    }
    separated
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_sets_only_names_of_credentials() {
        let credentials = "uri password PGPASSWORD DATABASE_URL jdbcUrl read-only.host2 s3_bucket aws_access_key_id";
        let others = "PATH path MANPAGER GIT_SSH_COMMAND SSH_ASKPASS BROWSER RUSTC_WRAPPER PHPRC LUA_INIT R_PROFILE \
            http_proxy Https_Proxy no_proxy npm_config_registry npm_config_script_shell PIP_INDEX_URL DOCKER_HOST \
            AWS_ENDPOINT_URL AWS_CONFIG_FILE SSL_CERT_FILE HOSTALIASES PGOPTIONS PGSERVICEFILE MYSQL_HOME DB_X _ \
            CONTAINER_HOST CONTAINER_CONNECTION";
        for upper in [false, true] {
            let names = Names { upper, ..Names::default() };
            credentials.split(' ').for_each(|key| assert!(names.permits(key, false), "{key}"));
            others.split(' ').for_each(|key| assert!(!names.permits(key, false), "{key}"));
        }
    }

    #[test]
    fn the_user_and_the_author_of_the_binding_can_permit_more() {
        for (prefix, allow, key, declared, expected) in [
            ("", "", "LEDGER_LOCATION", true, true),
            ("", "", "LD_PRELOAD", true, false),
            ("", "LD_PRELOAD", "LD_PRELOAD", false, true),
            ("", "LD", "LD_PRELOAD", false, false),
            ("DB_", "", "flavour", false, true),
            ("PG", "", "password", false, true),
            ("P", "", "ATH", false, false),
            ("GIT_", "", "ssh-command", false, false),
            ("SHOP_", "SHOP_*", "flavour", false, true),
        ] {
            let names = Names { prefix: prefix.into(), upper: true, allow: vec![allow.into()] };
            assert_eq!(names.permits(key, declared), expected, "{prefix}{key}");
        }
    }
}
