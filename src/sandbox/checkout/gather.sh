# shellcheck shell=bash
# Puts all the work in a clone on one branch: gather BRANCH BASE RUN
#
# Prints each changed path and a NUL, another NUL, and then a bundle if there are new commits.
# Exits 0, or 10 if it made a salvage commit, or 11 if there is work that no bundle can hold. It
# adds 32 if there are files that Git ignores.
set -euo pipefail
branch=refs/heads/$1 base=$2 run=$3 verdict=0 is_partial=0
export GIT_DIR=$PWD/.git GIT_WORK_TREE=$PWD GIT_CONFIG_GLOBAL=/dev/null GIT_NO_REPLACE_OBJECTS=1
export GIT_{AUTHOR,COMMITTER}_NAME=ctxfs GIT_{AUTHOR,COMMITTER}_EMAIL=ctxfs@ctxfs.invalid

git() {
  command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.sparseCheckout=false \
    -c core.safecrlf=false "$@"
}

# salvage WHAT TREE [MORE PARENTS]
salvage() {
  tip=$(git commit-tree --no-gpg-sign -p "$tip" "${@:3}" -m "ctxfs salvage: $1" \
    -m "The run ended without finishing this." -m "Ctxfs-Salvage: $run" "$2")
  verdict=10
}

is_in() { git merge-base --is-ancestor "$1" "$2"; }

# Git passes over a folder that it cannot read. No process is left that could own a lock.
chmod -R u+rX . 2> /dev/null || true
find .git -name '*.lock' -type f -delete
git cat-file -e "$base^{commit}"

tip=$(git rev-parse -q --verify 'HEAD^{commit}') || tip=$base
committed=$(git rev-parse "$tip^{tree}")
staged=$(git write-tree 2> /dev/null) || staged=$committed
# A new index has no marks, such as assume-unchanged, that would hide a change.
rm -f .git/index
git read-tree "$staged"
git add --all --ignore-errors >&2 || is_partial=1
# A file that was committed with other line ends than .gitattributes asks for has not changed.
while IFS=' ' read -r -d '' old_mode mode old _ && IFS= read -r -d '' path; do
  if [[ $old_mode == ":$mode" && $mode == 100* && $(git hash-object --no-filters -- "$path") == "$old" ]]; then
    git update-index --cacheinfo "$mode" "$old" "$path"
  fi
done < <(git diff-index --cached -z --diff-filter=M "$staged")
present=$(git write-tree)
if [[ $staged != "$committed" && $staged != "$present" ]]; then
  salvage "staged changes" "$staged"
  committed=$staged
fi
[[ $present == "$committed" ]] || salvage "uncommitted work" "$present"

# Other branches, tags, stashes, working trees, and commits that were left while detached.
others=$(
  git rev-list --no-walk --all
  git rev-list --walk-reflogs refs/stash -- 2> /dev/null || true
  sed -nE 's/^[^\t]*\tcheckout: moving from ([0-9a-f]{40,64}) to .*/\1/p' .git/logs/HEAD 2> /dev/null || true
)
strays=()
for commit in $others; do
  is_in "$commit" "$base" || is_in "$commit" "$tip" || strays+=("$commit")
done
if ((${#strays[@]})); then
  ends=$(git merge-base --independent "${strays[@]}")
  mapfile -t strays <<< "$ends"
  salvage "stashes and other branches, as further parents" "$present" "${strays[@]/#/-p}"
fi
git update-ref --no-deref "$branch" "$tip"
git symbolic-ref HEAD "$branch"

# Another working tree may have uncommitted files, or have gone with the sandbox's /tmp.
for linked in "$GIT_DIR"/worktrees/*/gitdir; do
  [[ -e $linked ]] || continue
  tree=$(dirname "$(< "$linked")")
  changes=$(cd "$tree" && GIT_DIR=${linked%/*} GIT_WORK_TREE=$tree git status --porcelain -uall) || changes=lost
  [[ -z $changes ]] || is_partial=1
done

# Of a repository inside this one, a commit holds only a hash.
while IFS= read -r -d '' entry; do
  [[ $entry != 160000* || ! -e ${entry#*$'\t'}/.git ]] || is_partial=1
done < <(git ls-files --stage -z)

# The clone began without any.
ignored=$(git ls-files --others --ignored --exclude-standard --directory --no-empty-directory)

if is_in "$tip" "$base"; then
  printf '\0'
else
  git diff-tree -r -z --name-only "$base" "$tip"
  printf '\0'
  git bundle create -q - "$branch" "^$base"
fi
exit $(((is_partial ? 11 : verdict) + (${#ignored} ? 32 : 0)))
