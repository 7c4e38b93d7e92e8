//! JSON as a plugin's own types.

use serde::de::DeserializeOwned;
use serde_path_to_error::Error;

/// The error names the member that does not fit.
pub fn read<T: DeserializeOwned>(json: &str) -> Result<T, Error<serde_json::Error>> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use crate::testing::FakeHost;

    #[test]
    fn a_setting_of_the_wrong_type_is_named() {
        let _host = FakeHost::new().settings(serde_json::json!({"retries": 3, "port": "eighty"}));
        let failure = crate::host::settings::<BTreeMap<String, u16>>().unwrap_err();
        assert!(format!("{failure:?}").contains("port: invalid type"), "{failure:?}");
    }
}
