// Package inside owns what a spec declares inside PostgreSQL: roles and databases.
// It imports nothing of Kubernetes, so that the agent can use it.
package inside

// Contents are the roles and databases of a cluster. Removing an entry drops nothing.
type Contents struct {
	// Roles are the roles by name. The owner of a declared database needs no entry.
	Roles map[string]Role `json:"roles,omitempty"`
	// Databases are the databases by name. With none, there is one called app.
	Databases map[string]Database `json:"databases,omitempty"`
	// Superuser, if present, lets the role postgres log in with a password.
	Superuser *Login `json:"superuser,omitempty"`
}

// Login says where a role's password comes from, and where its connection details go.
type Login struct {
	// Password is a Secret of yours that holds the password. Without it one is generated.
	Password *Password `json:"password,omitempty"`
	// ConnectionSecret names the Secret that pgkeel writes for applications. The default is <cluster>-<role>.
	ConnectionSecret string `json:"connectionSecret,omitempty"`
}

// Password is one key of a Secret in the cluster's namespace.
type Password struct {
	// Secret is the Secret's name.
	Secret string `json:"secret"`
	// Key is the key in it. The default is password.
	Key string `json:"key,omitempty"`
}

// Role is a PostgreSQL role.
type Role struct {
	Login `json:",inline"`
	// NoLogin makes it a group, with no password and no Secret.
	NoLogin bool `json:"noLogin,omitempty"`
	// Superuser lets it do anything, which includes running programs in the pod.
	Superuser bool `json:"superuser,omitempty"`
	// CreateDB lets it create databases.
	CreateDB bool `json:"createDB,omitempty"`
	// CreateRole lets it create roles.
	CreateRole bool `json:"createRole,omitempty"`
	// Replication lets it stream changes.
	Replication bool `json:"replication,omitempty"`
	// BypassRLS exempts it from row-level security.
	BypassRLS bool `json:"bypassRLS,omitempty"`
	// NoInherit keeps it from using the privileges of its groups without SET ROLE.
	NoInherit bool `json:"noInherit,omitempty"`
	// ConnectionLimit bounds its sessions.
	ConnectionLimit *int32 `json:"connectionLimit,omitempty"`
	// MemberOf holds roles by name: true grants one, false revokes it.
	MemberOf map[string]bool `json:"memberOf,omitempty"`
	// Drop removes the role, once it owns nothing.
	Drop bool `json:"drop,omitempty"`
}

// Database is a PostgreSQL database.
type Database struct {
	// Owner is the role that owns it. The default has the database's name.
	Owner string `json:"owner,omitempty"`
	// Encoding applies when it is created. The default is UTF8.
	Encoding string `json:"encoding,omitempty"`
	// Locale applies when it is created, to sorting and to character classes. The default is C.UTF-8.
	Locale string `json:"locale,omitempty"`
	// Collate takes the place of Locale for sorting.
	Collate string `json:"collate,omitempty"`
	// CType takes the place of Locale for character classes.
	CType string `json:"ctype,omitempty"`
	// ICULocale, such as en-US, sorts by ICU and not by the C library. It needs PostgreSQL 15.
	ICULocale string `json:"icuLocale,omitempty"`
	// Extensions are its extensions by name.
	Extensions map[string]Extension `json:"extensions,omitempty"`
	// InitSQL is run once, by the superuser and in one transaction, when the database is created.
	InitSQL string `json:"initSQL,omitempty"`
	// Drop removes the database with all its data.
	Drop bool `json:"drop,omitempty"`
}

// Extension is an extension in one database.
type Extension struct {
	// Version is the one to install or to update to. The default is the image's at the time of installing.
	Version string `json:"version,omitempty"`
	// Schema is where it is installed.
	Schema string `json:"schema,omitempty"`
	// Drop removes the extension, unless something depends on it.
	Drop bool `json:"drop,omitempty"`
}
