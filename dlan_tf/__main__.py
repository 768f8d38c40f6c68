from dlan_tf.cli.main import console

console()
