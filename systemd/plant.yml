# The dashboard's settings for a whole plant. Remove the "# " before a line to set it, and then run:
# sudo systemctl restart edgeasd-dashboard

mqtt:
  # The broker that the machines publish to, and a user who may read their topics. Examples:
  # url: mqtt://broker.local:1883
  # username: desk
  # password: "in quotes"

  # The same as in the machines' settings.
  # prefix: edgeasd

# Whom to tell when a machine goes silent, as Apprise URLs. Example:
# notify: ["ntfys://ntfy.example.com/plant"]
