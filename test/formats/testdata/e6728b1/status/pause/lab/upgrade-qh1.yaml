# Delete this file to resume.
reason: an audit
scope: all
