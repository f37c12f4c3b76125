//! Pure rules shared by the webhook, the controller and the plugin.
