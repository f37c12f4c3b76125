//! Every reason that a condition or an Event can carry, with what to do about it.

macro_rules! reasons {
    ($($name:ident: $meaning:literal, $advice:literal;)*) => {
        #[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, strum::EnumString, strum::IntoStaticStr)]
        pub enum Reason {
            $(#[doc = $meaning] $name,)*
        }

        impl Reason {
            pub const ALL: &[Reason] = &[$(Reason::$name),*];

            pub fn meaning(self) -> &'static str {
                match self {
                    $(Reason::$name => $meaning,)*
                }
            }

            /// What a person can do. `None` where all is well.
            pub fn advice(self) -> Option<&'static str> {
                let advice = match self {
                    $(Reason::$name => $advice,)*
                };
                Some(advice).filter(|advice| !advice.is_empty())
            }
        }
    };
}

reasons! {
    FetchedCatalog: "The broker's catalog is listed.", "";
    ErrorFetchingCatalog: "The catalog could not be fetched. What was listed stays as it is.",
        "Check the broker's URL, certificate and credentials. It is retried by itself.";
    ErrorGettingAuthCredentials: "The broker's auth Secret is missing or lacks a key.",
        "Create the Secret, with `username` and `password`, or `token`.";
    ErrorSyncingCatalog: "Classes or plans could not be written.",
        "See the API server's error in the message. It is retried by itself.";
    CatalogEntriesSkipped: "Some entries of the catalog are not listed, or have fields that are ignored.",
        "Pass `status.skippedEntries` on to whoever runs the broker.";
    DeletionBlockedByInstances: "The broker is being deleted, and still has instances.",
        "If it was deleted by mistake, run `kubectl catalog recover broker NAME`. Otherwise it goes once the instances that the message names are deprovisioned, which destroys their data.";
    SettingsNotSaved: "What admins set on some classes or plans does not fit in the broker's `status.savedSettings`. This is only an Event.",
        "Shorten the annotations or default parameters of the classes and plans that the message names.";

    ProvisionRequestInFlight: "The broker is being asked for the service.", "";
    Provisioning: "The broker is making the service.", "";
    ProvisionedSuccessfully: "The service exists.", "";
    UpdateInstanceRequestInFlight: "The broker is being asked to change the service.", "";
    UpdatingInstance: "The broker is changing the service.", "";
    InstanceUpdatedSuccessfully: "The service has the plan and parameters of the spec.", "";
    Deprovisioning: "The broker is deleting the service.", "";
    DeprovisionedSuccessfully: "The service is deleted.", "";
    ProvisionCallFailed: "The broker answered the provision with an error.",
        "Read the broker's words. If the instance is `Stalled`, correct the spec, or run `kubectl catalog touch instance`; else it is retried by itself.";
    ErrorCallingProvision: "The broker did not answer the provision.", "Check that the broker is up. It is retried by itself.";
    UpdateInstanceCallFailed: "The broker answered the update with an error. Nothing is deleted.",
        "Read the broker's words. If the instance is `Stalled`, correct or revert the spec; else it is retried by itself.";
    ErrorCallingUpdateInstance: "The broker did not answer the update.", "Check that the broker is up. It is retried by itself.";
    ClusterServiceBrokerReturnedFailure: "The broker refused the provision.",
        "Correct the spec, or run `kubectl catalog touch instance` to send it again.";
    DeprovisionCallFailed: "The deprovision failed. It is retried for ever.",
        "Check the broker. If it is gone for good, run `kubectl catalog deprovision --abandon`.";
    DeprovisionBlockedByExistingCredentials: "The instance is being deleted, and still has bindings.",
        "Delete the bindings that the message names. To keep the service, set `spec.deletionPolicy: Retain` first.";
    ServiceBindingsDeletion: "Cascading deletion is deleting the instance's bindings.", "";
    StartingInstanceOrphanMitigation: "A provision had no clear result, so what it may have made is being deleted.", "";
    ReferencesNonexistentServiceClass: "No class, or more than one, matches the spec.",
        "Compare with `kubectl catalog marketplace`. Register the broker, or pick one with `spec.brokerName`.";
    ReferencesNonexistentServicePlan: "The class has no such plan.", "Name one of the plans in the message.";
    ReferencesNonexistentBroker: "The broker is gone, or is being deleted.",
        "If it is being deleted by mistake, run `kubectl catalog recover broker NAME`. If it is gone, register it again under the same name.";
    ReferencesDeletedServiceClass: "The class has left the catalog.", "Order another class.";
    ReferencesDeletedServicePlan: "The plan has left the catalog.", "Name another plan.";
    PlanNotUpdatable: "The instance's plan does not allow a change of plan.", "Put the old plan back in the spec.";
    PlanNotAllowedInNamespace: "A `namespaceSelector` keeps this namespace from ordering the plan.",
        "Pick a plan from `kubectl catalog marketplace`, or ask the platform team.";
    MaintenanceVersionNotOffered: "The plan does not offer the version in `spec.maintenanceInfo`.",
        "Set the version that the message gives, or remove the field.";
    NothingToAdopt: "The broker has no instance under the id to adopt.", "Check `spec.externalID`, and create the object anew.";
    CreatedAnew: "An adopted or restored object did not exist at the broker, so the broker made a new one.",
        "If you expected existing data, check the id and the broker.";
    MissingAtBroker: "The broker no longer knows the instance. Nothing is done about it.",
        "Ask whoever runs the broker. To start afresh, delete the instance and order it again.";
    PlanChangedAtBroker: "The broker has the instance on another plan. Nothing is done about it.",
        "Put that plan in the spec, or have it changed back at the broker.";

    BindingRequestInFlight: "The broker is being asked for credentials.", "";
    Binding: "The broker is making the credentials.", "";
    InjectedBindResult: "The credentials are in the Secret.", "";
    Unbinding: "The broker is revoking the credentials.", "";
    UnboundSuccessfully: "The credentials are revoked.", "";
    BindCallFailed: "The bind failed.",
        "Read the broker's words. If the binding is `Stalled`, correct the spec, or run `kubectl catalog rotate`; else it is retried by itself.";
    ServiceBindingReturnedFailure: "The broker refused the bind.",
        "Correct the spec, or run `kubectl catalog rotate` to send it again.";
    UnbindCallFailed: "The unbind failed. It is retried for ever.",
        "Check the broker. If it is gone for good, run `kubectl catalog unbind --abandon`.";
    ServiceBindingNeedsOrphanMitigation: "A bind had no clear result, so what it may have made is being revoked.", "";
    ReferencesNonexistentInstance: "The instance does not exist, or is not shared with this namespace.",
        "Create the instance, or ask its owner to share it.";
    ErrorInstanceNotReady: "The instance cannot take a binding now.", "If this lasts, run `kubectl catalog describe instance`.";
    ErrorNonbindableServiceClass: "The instance's plan has no bindings.", "Delete the binding.";
    FetchingBindingFailed: "The broker did not hand out the credentials.", "Check the broker. It is retried by itself.";
    ErrorInjectingBindResult: "The Secret cannot be written.",
        "If a Secret of that name belongs to something else, delete it or choose another `secretName`. Else correct the transform or template that the message names.";
    ErrorEjectingServiceBinding: "The Secret cannot be deleted.", "See the API server's error in the message.";
    SecretRestored: "The Secret was deleted or edited, and has been written again.", "";
    Rotating: "The broker is being asked for new credentials. The old ones still work.", "";
    Rotated: "The Secret has new credentials.", "";
    RotationFailed: "New credentials could not be had. The Secret is left as it is.",
        "Read the message. If the binding is `Stalled`, run `kubectl catalog rotate` once the cause is gone; else it is retried by itself.";
    OldCredentialsRevoked: "Credentials that a rotation replaced are revoked.", "";
    SharingWithdrawn: "The instance is no longer shared with this namespace. The credentials work, but are not rotated.",
        "Ask the instance's owner, or delete the binding.";

    ErrorWithParameters: "A source of parameters cannot be read, or the parameters do not fit the plan's schema.",
        "Correct the spec, Secret or ConfigMap that the message names.";
    AdmissionBypassed: "The object was written while no webhook was registered. Its id counts as supplied, and no Secret is read for it.",
        "Run the `kubectl annotate` command in the message, as someone who may read the Secrets that the object names.";
    DeletionBlockedByProtection: "The instance was deleted past the webhook, but is protected, so it is not deprovisioned.",
        "To keep the service, set `spec.deletionPolicy: Retain`. To delete it, remove the label `servicecatalog.k8s.io/protected`.";
    ErrorFindingNamespaceForInstance: "The namespace is not known yet, or is being deleted.", "";
    ExternalIDInUse: "Something else has this `externalID`. It is left alone.",
        "Create the object anew without an id. If that service is yours, take it over with `kubectl catalog adopt`.";
    ErrorPollingLastOperation: "The broker gives no valid answer on how the operation stands.", "Check the broker. Polling goes on.";
    ErrorReconciliationRetryTimeout: "Attempts have failed for the whole retry duration.",
        "Remove the cause, then run `kubectl catalog touch instance` or `kubectl catalog rotate`.";
    OrphanMitigationSuccessful: "What a failed attempt may have made is deleted.", "If this repeats, read the broker's error in the message.";
    OrphanMitigationFailed: "What a failed attempt may have made could not be deleted yet. It is retried for ever.", "Check the broker.";
    ErrorFromAPIServer: "The controller could not read or write an object. This is only an Event.",
        "See the API server's error in the message. It is retried by itself.";
    Paused: "The object or its broker is paused.", "Remove the annotation `servicecatalog.k8s.io/paused`.";
    Retained: "The object is deleted, and the service stays at the broker, as `deletionPolicy` asks.",
        "Take it back with `kubectl catalog adopt` and the id in the Event.";
    Abandoned: "The object is deleted without the broker.", "Delete what the Event names at the broker yourself.";
    LeftAtBroker: "The object is deleted. The broker never accepted its id, so no DELETE was sent.",
        "If the broker has something under the id in the Event, and it is yours, delete it there.";
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// `None` for a reason that only the Go release wrote.
    pub fn parse(text: &str) -> Option<Reason> {
        text.parse().ok()
    }
}
