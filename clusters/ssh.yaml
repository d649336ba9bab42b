# Your own Linux machines. From the root of the checkout:  ray up clusters/ssh.yaml
# Each needs rsync and the same version of Python, 3.11 or newer. See docs/clusters.md.

provider:
  type: local
  head_ip: HEAD_IP
  worker_ips: [WORKER_IP_1, WORKER_IP_2]
auth:
  ssh_user: YOUR_USER
  ssh_private_key: ~/.ssh/fedvec # Ray copies this key to the head, so make one for the purpose

# Nothing below needs editing.

cluster_name: fedvec
auth_mode: token

file_mounts:
  ~/fedvec-checkout: .
rsync_exclude: [.git]
rsync_filter: [.gitignore]

setup_commands:
  - bash ~/fedvec-checkout/clusters/install.sh ~/fedvec-venv
  # `ray exec` and `ray down` look for their commands on the PATH.
  - grep -qs fedvec-venv ~/.bashrc || echo 'PATH=~/fedvec-venv/bin:$PATH' >> ~/.bashrc
head_start_ray_commands:
  # After `ray down`, this record would still say that the workers are running.
  - rm -f /tmp/ray/cluster-fedvec.state
  - bash ~/fedvec-checkout/clusters/start.sh head
worker_start_ray_commands:
  - bash ~/fedvec-checkout/clusters/start.sh worker "$RAY_HEAD_IP"
